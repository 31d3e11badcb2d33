"""The certificate authorities that the system trusts."""

import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.tree import distribution
from ebc_apply.tree.view import Tree
from ebc_core.runtime import log, node, tools
from ebc_core.schema.provision import Provision, place
from ebc_core.schema.settings import Settings
from ebc_core.sections.ca_certificates import CERTIFICATE_PATTERN
from ebc_core.sections.fetch import Fetch

_DEBIAN_ANCHORS = "/usr/local/share/ca-certificates"
_DEBIAN_DEFAULTS = "/etc/ca-certificates.conf"
_RED_HAT_ANCHORS = "/etc/pki/ca-trust/source/anchors"
_RED_HAT_DEFAULTS = "/usr/share/pki/ca-trust-source"
# The command that rebuilds the system's bundle, and the paths that it reads.
_REBUILDERS = {
    ("update-ca-certificates",): (_DEBIAN_ANCHORS, _DEBIAN_DEFAULTS),
    ("update-ca-trust", "extract"): (_RED_HAT_ANCHORS, _RED_HAT_DEFAULTS),
}
_PREFIX = "early-boot-config-"
TAKES_BACK = True
WATCHES = tuple(path for paths in _REBUILDERS.values() for path in paths)


def plan(settings: Settings, files: HostFiles) -> None:
    wanted = settings.provision.ca_certificates
    tree, where = files.planner.tree, place("ca-certificates")
    is_red_hat = distribution.identify(tree).is_red_hat or bool(tree.names("/etc/pki/ca-trust"))
    folder = _RED_HAT_ANCHORS if is_red_hat else _DEBIAN_ANCHORS
    # Debian's tools take only one certificate from a file.
    certificates = [each for text in (wanted.trusted if wanted else ()) for each in _split(text)]
    texts = {f"{_PREFIX}{number}.crt": text for number, text in enumerate(certificates, 1)}
    for name in sorted({*texts, *(n for n in tree.names(folder) if n.startswith(_PREFIX))}):
        files.keep(where, f"{folder}/{name}", texts.get(name))
    if wanted and wanted.remove_defaults:
        _remove_defaults(tree, is_red_hat)
    if wanted and (wanted.trusted or wanted.remove_defaults) and not node.is_live():
        tool = "update-ca-trust" if is_red_hat else "update-ca-certificates"
        log.advise(f"{where}: under --root the bundle is not rebuilt; run {tool} in the image")


def for_downloads(provision: Provision) -> Fetch:
    """Return `fetch` with the authorities that the system is about to trust, as it will then."""
    import ssl  # Slow to load, and only a download needs it.

    given, usable = provision.ca_certificates, []
    for certificate in (each for text in (given.trusted if given else ()) for each in _split(text)):
        with suppress(ssl.SSLError):  # The system's tools pass over such a one too.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificate)
            usable.append(certificate)
    return replace(provision.fetch, ca_certificates=[*usable, *provision.fetch.ca_certificates])


def activate(changed: Sequence[str]) -> None:
    for command, sources in _REBUILDERS.items():
        if any(path.startswith(sources) for path in changed):
            tools.run_or_warn(*command)


def _split(text: str) -> list[str]:
    """Return each certificate as clean PEM, however it was indented or wrapped."""
    bodies = ["".join(body.split()) for body in re.findall(CERTIFICATE_PATTERN, text)]
    wrapped = ("\n".join(re.findall(".{1,64}", body)) for body in bodies)
    return [f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n" for body in wrapped]


def _remove_defaults(tree: Tree, is_red_hat: bool) -> None:
    if is_red_hat:  # It has no switch for this, so the shipped bundles have to go.
        for name in tree.names(_RED_HAT_DEFAULTS):
            if name.startswith("ca-bundle."):
                tree.put(tree.resolve(f"{_RED_HAT_DEFAULTS}/{name}"), None)
    elif item := tree.get(path := tree.resolve(_DEBIAN_DEFAULTS, follow=True)):
        deselected = re.sub(r"(?m)^(?=[^#!\s])", "!", tree.read(path) or "")
        tree.put(path, item._replace(content=(deselected.encode(errors="surrogateescape"),)))
