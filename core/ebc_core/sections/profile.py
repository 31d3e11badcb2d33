"""A profile: the CAs, keys, leaves and kubeconfigs that a kind of cluster needs."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from ebc_core.schema.base import AbsolutePath, Closed, matching
from ebc_core.settings.tree import clean_path

PLACEHOLDERS = (
    *("node-name", "node-ip", "endpoint", "endpoint-host", "local-endpoint"),
    *("service-ip", "cluster-domain"),
)
EXTRA_SANS = "{extra-sans}"

FileName = Annotated[
    str,
    matching(
        r"(?=.{1,200}$)[A-Za-z0-9_][A-Za-z0-9_.-]*(?:/[A-Za-z0-9_][A-Za-z0-9_.-]*)*",
        "a plain path below pki-dir, such as etcd/ca",
    ),
]
Text = Annotated[str, matching(r"[^\x00-\x1f]{1,64}", "1 to 64 characters on one line")]
Template = Annotated[
    str, matching(r"[!#$&(-\[\]-~]{1,253}", "a name or an address, without spaces, quotes or %")
]
Days = Annotated[float, Meta(gt=0, le=36500, description="days, above 0 and up to 36500")]
Algorithm = Literal["rsa", "ecdsa"]


def check_placeholders(texts: Iterable[str], known: Iterable[str]) -> None:
    if any(set(re.findall(r"\{([^{}]*)\}", text)) - set(known) for text in texts):
        raise ValueError(f"a placeholder is not one of {', '.join(known)}")


class Authority(Closed, frozen=True):
    """NAME.crt and NAME.key, shared by all servers."""

    common_name: Text
    """The common name in the CA's subject."""
    days: Days = 3650
    """How many days the CA is valid."""
    algorithm: Algorithm = "rsa"
    """RSA with 2048 bits, or ECDSA on P-256."""

    def __post_init__(self) -> None:
        if len(self.common_name.encode()) > 64:
            raise ValueError("common-name is over 64 bytes")


class SharedKey(Closed, frozen=True):
    """NAME.key, and with `public` NAME.pub, shared by all servers."""

    public: bool = True
    """Also write NAME.pub."""
    algorithm: Algorithm = "rsa"
    """RSA with 2048 bits, or ECDSA on P-256."""


class Identity(Closed, frozen=True):
    issuer: FileName
    """The name of the CA that signs it, from `cas`."""
    common_name: Text
    """The common name in the subject. It may hold placeholders such as {node-name}."""
    organizations: list[Text] = []
    """The organizations in the subject, which Kubernetes takes as groups."""
    days: Days = 365
    """How many days the certificate is valid."""
    algorithm: Algorithm = "ecdsa"
    """RSA with 2048 bits, or ECDSA on P-256."""


class Leaf(Identity, frozen=True):
    """NAME.crt and NAME.key, one server's own."""

    usages: Annotated[list[Literal["server", "client"]], Meta(min_length=1)] = []
    """Whether the certificate is for a `server`, a `client` or, by default, both."""
    sans: list[Template] = []
    """The names and addresses that it is valid for, with placeholders such as {node-ip}."""

    def __post_init__(self) -> None:
        names = [name for name in self.sans if name != EXTRA_SANS]
        check_placeholders([self.common_name, *self.organizations, *names], PLACEHOLDERS)


class Kubeconfig(Identity, frozen=True):
    """A client certificate in a kubeconfig, at `path` or else at NAME."""

    server: Template = "https://{endpoint}"
    """The URL of the API server."""
    path: AbsolutePath | None = None
    """Where to write it. The default is NAME in `pki-dir`."""

    def __post_init__(self) -> None:
        check_placeholders([self.common_name, *self.organizations, self.server], PLACEHOLDERS)


class Profile(Closed, frozen=True):
    """`files` are shared when they exist, and never generated."""

    cas: Annotated[dict[FileName, Authority], Meta(min_length=1)]
    """The CAs that all servers share, by name."""
    pki_dir: AbsolutePath = "/etc/early-boot-config/pki"
    """Where the files are kept, unless `cluster.pki-dir` says otherwise."""
    keys: dict[FileName, SharedKey] = {}
    """The key pairs that all servers share, by name."""
    files: list[FileName] = []
    """Other files under `pki-dir` that are shared if they exist, and never made."""
    leaves: dict[FileName, Leaf] = {}
    """The certificates that each server has for itself, by name."""
    kubeconfigs: dict[FileName, Kubeconfig] = {}
    """The kubeconfigs that each server has for itself, by name."""

    def __post_init__(self) -> None:
        for name, each in (*self.leaves.items(), *self.kubeconfigs.items()):
            if each.issuer not in self.cas:
                raise ValueError(f"the issuer of {name} is not one of its cas")

    def check_files(self, pki_dir: str) -> None:
        """Refuse two entries with one file, which would overwrite each other at every run."""
        pairs, whole = [*self.cas, *self.keys, *self.leaves], [*self.files, *self.kubeconfigs]
        names = [f"{name}{end}" for name in pairs for end in ("", ".crt", ".key", ".pub")] + whole
        paths = [clean_path(f"{pki_dir}/{name}") for name in names]
        for name, each in self.kubeconfigs.items():
            if each.path and clean_path(each.path) != clean_path(f"{pki_dir}/{name}"):
                paths.append(clean_path(each.path))
        if len(set(paths)) < len(paths):
            raise ValueError("two of the profile's entries have one name, or one file")
