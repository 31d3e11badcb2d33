"""The files that tell apt and dnf where packages come from."""

import re
import textwrap

from ebc_apply.commands import apt_mirrors, signing_keys
from ebc_apply.steps import user_commands
from ebc_core.runtime import files, node, selinux
from ebc_core.runtime.errors import Failure
from ebc_core.settings.schema.commands import Apt, AptSource, Dnf
from ebc_core.settings.schema.provision import Fetch, place

_VARIABLE = re.compile(r"\$(?:\{(RELEASE|MIRROR|PRIMARY|SECURITY|KEY_FILE)\}|([A-Z_]+))")
_ARCHIVE = re.compile(r"(?:ppa|cloud-archive):\S+")


def write_apt(apt: Apt, fetch: Fetch) -> list[str]:
    """Returns the archives, such as ppa:OWNER/NAME, that are left for add-apt-repository."""
    proxies = {"http": apt.http_proxy, "https": apt.https_proxy}
    conf = [f'Acquire::{scheme}::Proxy "{url}";' for scheme, url in proxies.items() if url]
    if text := "\n".join([*conf, apt.conf]).strip():
        _write("/etc/apt/apt.conf.d/94early-boot-config", f"{text}\n".encode(), "@" in text)
    if apt.mirror or apt.security_mirror:
        apt_mirrors.replace(apt.mirror, apt.security_mirror)
    archives = []
    lists: dict[str, list[str]] = {}
    for name, entry in apt.sources.items():
        try:
            source = _expanded(entry.source or "", _write_key(name, entry, fetch))
        except Failure as failure:
            raise Failure(f"{place('packages', 'apt', 'sources', name)}: {failure}") from None
        if _ARCHIVE.fullmatch(source):
            archives.append(source)
        elif source:
            suffix = "sources" if re.search(r"(?mi)^Types:", source) else "list"
            lists.setdefault(f"{_stem(entry.filename or name)}.{suffix}", []).append(f"{source}\n")
    for name, sources in lists.items():
        _write(f"/etc/apt/sources.list.d/{name}", "\n".join(sources).encode())
    return archives


def write_dnf(dnf: Dnf) -> None:
    for name, options in dnf.repos.items():
        lines = [f"[{name}]"]
        for key, value in {"name": name, **options}.items():
            items = value if isinstance(value, list) else [value]
            texts = (str(int(item) if isinstance(item, bool) else item) for item in items)
            lines.append(f"{key.replace('-', '_')}=" + "\n    ".join(texts))
        has_password = any("password" in key for key in options)
        _write(f"/etc/yum.repos.d/{name}.repo", "\n".join([*lines, ""]).encode(), has_password)


def _stem(name: str) -> str:
    """apt passes over a file with any other character in its name."""
    return re.sub(r"[^\w.-]", "_", re.sub(r"\.(list|sources)$", "", name))


def _write_key(name: str, entry: AptSource, fetch: Fetch) -> str | None:
    if entry.key:
        key = user_commands.read(entry.key, fetch)
    elif entry.key_id:
        key = signing_keys.from_keyserver(entry.key_id, entry.keyserver, fetch)
    else:
        return None
    # A key that its source names is trusted for that source alone.
    folder = "keyrings" if "KEY_FILE" in (entry.source or "") else "trusted.gpg.d"
    path = f"/etc/apt/{folder}/{_stem(name)}.gpg"
    _write(path, signing_keys.as_keyring(key))
    return path


def _expanded(source: str, key_file: str | None) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name == "KEY_FILE":
            if key_file is None:
                raise Failure("its source has $KEY_FILE; give a key or a key-id")
            return key_file
        if name in ("MIRROR", "PRIMARY", "SECURITY"):
            return apt_mirrors.current(security=name == "SECURITY")
        return apt_mirrors.release() if name == "RELEASE" else match[0]

    return _VARIABLE.sub(value, textwrap.dedent(source).strip())


def _write(name: str, content: bytes, is_secret: bool = False) -> None:
    files.write(node.path(name, follow=False), content, 0o600 if is_secret else 0o644)
    if node.is_live():
        selinux.relabel([name])
