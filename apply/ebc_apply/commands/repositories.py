"""The files that tell apt and dnf where packages come from."""

import os
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from ebc_apply.commands import apt_mirrors, apt_sources, signing_keys
from ebc_apply.commands.apt_sources import Entry
from ebc_core import state
from ebc_core.runtime import files, node, selinux
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import place
from ebc_core.sections.fetch import Fetch
from ebc_core.sections.packages import Apt, Dnf, Signed

_VARIABLE = re.compile(r"\$(?:\{(RELEASE|MIRROR|PRIMARY|SECURITY|KEY_FILE)\}|([A-Z_]+))")
_ARCHIVE = re.compile(r"[\w-]+:\S+")
_APPENDED = "# early-boot-config writes the rest of this file.\n"
_LOGIN = re.compile(r"(?m)://[^\s/]*@|^(?:proxy_)?(?:password|username)=|^proxy=.*@")
_URL = re.compile(r"://[^\s/]*(\S*)")
_SECRET_PARAMETER = re.compile(r"(?i)[?&;][\w-]*(?:auth|key|pass|secret|sig|token)[\w-]*=")
_SHORTEST_TOKEN = 16


def write_apt(apt: Apt, fetch: Fetch, failures: list[Failure] | None = None) -> list[str]:
    """Write apt's files, and return the archives, such as ppa:A/B, left for add-apt-repository.

    With `failures`, a source that cannot be written is added to that list, and the rest go on.
    """
    proxies = {"http": apt.http_proxy, "https": apt.https_proxy}
    conf = [f'Acquire::{scheme}::Proxy "{url}";' for scheme, url in proxies.items() if url]
    if text := "\n".join([*conf, apt.conf]).strip():
        write_text("/etc/apt/apt.conf.d/94early-boot-config", f"{text}\n")
    urls = _write_main_sources(apt, fetch)
    sources, key_files = {}, {}
    for name, entry in apt.sources.items():
        try:
            key_files[name] = _write_key(name, entry, fetch)
            sources[name] = _expanded(entry.source or "", urls, key_files[name])
        except Failure as failure:
            named = Failure(f"{place('packages', 'apt', 'sources', name)}: {failure}")
            if failures is None:
                raise named from None
            failures.append(named)
    sources = _with_keys_named(sources, key_files)
    by_file: dict[str, list[str]] = {}
    for name, source in sources.items():
        if source and not _ARCHIVE.fullmatch(source):
            suffix = "sources" if apt_sources.is_deb822(source) else "list"
            stem = _stem(apt.sources[name].filename or name)
            by_file.setdefault(f"/etc/apt/sources.list.d/{stem}.{suffix}", []).append(name)
    for path, names in by_file.items():
        text = "\n".join(f"{sources[name]}\n" for name in names)
        appends = all(apt.sources[name].append for name in names)
        write_text(path, _appended(apt_mirrors.read(path), text) if appends else text)
    return list(filter(_ARCHIVE.fullmatch, sources.values()))


def _write_main_sources(apt: Apt, fetch: Fetch) -> dict[str, str]:
    """Change the image's own sources, and return the URL of each kind of mirror."""
    mirrors: dict[str, apt_mirrors.Replacement] = {}
    for kind, given in (("mirror", apt.mirror), ("security-mirror", apt.security_mirror)):
        try:
            if mirror := apt_mirrors.chosen(given):
                key_file = _write_key(f"early-boot-config-{kind}", mirror, fetch)
                mirrors[kind] = apt_mirrors.Replacement(mirror.url, key_file)
        except Failure as failure:
            raise Failure(f"{place('packages', 'apt', kind)}: {failure}") from None
    urls = apt_mirrors.current() | {kind: mirror.url for kind, mirror in mirrors.items()}
    if apt.sources_list:
        texts = apt_mirrors.in_place_of_the_images(_expanded(apt.sources_list, urls), mirrors)
    else:
        texts = apt_mirrors.replaced(mirrors) if mirrors else {}
    for name, text in texts.items():
        write_text(name, text)
    if suites := {_expanded(suite, urls) for suite in apt.disable_suites}:
        for name, text in apt_mirrors.without_suites(suites).items():
            write_text(name, text)
    return urls


def _with_keys_named(
    sources: Mapping[str, str], key_files: Mapping[str, str | None]
) -> dict[str, str]:
    """Return the sources with a signed-by on each entry whose URL has been given a key.

    apt refuses two entries for one repository that name different keys, so those for one URL all
    name the same, and one for an archive of the image names what the image does.
    """
    by_url: dict[str, set[str]] = {}
    for name, source in sources.items():
        if key_file := key_files[name]:
            for url in (url for entry in apt_sources.entries(source) for url in entry.urls):
                by_url.setdefault(url.rstrip("/"), set()).add(key_file)
    in_image: dict[tuple[str, str], str] = {}
    with suppress(Failure):  # An image that does not name its release has no archive that we know.
        for archive in apt_mirrors.archives():
            url = archive.urls[0].rstrip("/")
            in_image |= {(url, suite): archive.signed_by for suite in archive.suites}

    def signed(own_key: str | None, entry: Entry) -> Entry:
        named = set(entry.signed_by.replace(",", " ").split())
        if named - {own_key} and (not own_key or all(map(state.exists, named))):
            return entry
        urls = [url.rstrip("/") for url in entry.urls]
        keys = ",".join(sorted({key for url in urls for key in by_url.get(url, ())}))
        return entry._replace(signed_by=in_image.get((urls[0], entry.suites[0]), keys))

    return {
        name: apt_sources.edited(source, partial(signed, key_files[name]))
        for name, source in sources.items()
    }


def _appended(old: str, text: str) -> str:
    """Return what others put in the file, and then `text` in place of what we added before."""

    def identities(part: str) -> set[tuple[bool, Entry]]:
        found = apt_sources.entries(part)
        return {("deb-src" in part, entry._replace(signed_by="")) for entry in found}

    separator = "\n\n" if apt_sources.is_deb822(text) else "\n"
    ours = {each for part in text.split(separator) for each in identities(part)}
    parts = old.partition(_APPENDED)[0].split(separator)
    kept = separator.join(part for part in parts if ours.isdisjoint(identities(part))).strip()
    return f"{kept}\n\n{_APPENDED}{text}".lstrip()


def write_dnf(dnf: Dnf) -> None:
    for name, options in dnf.repos.items():
        lines = [f"[{name}]"]
        for key, value in {"name": name, **options}.items():
            items = value if isinstance(value, list) else [value]
            texts = (str(int(item) if isinstance(item, bool) else item) for item in items)
            lines.append(f"{key.replace('-', '_')}=" + "\n    ".join(texts))
        write_text(f"/etc/yum.repos.d/{name}.repo", "\n".join([*lines, ""]))


def _stem(name: str) -> str:
    """Return a file's name without its suffix, and with only the characters that apt accepts."""
    return re.sub(r"[^\w.-]", "_", re.sub(r"\.(list|sources)$", "", name))


def key_path(name: str) -> str:
    return f"/etc/apt/keyrings/{_stem(name)}.gpg"


def _write_key(name: str, entry: Signed, fetch: Fetch) -> str | None:
    if (keyring := signing_keys.obtain(entry, fetch)) is None:
        return None
    write(path := key_path(name), keyring, 0o644)
    return path


def _expanded(source: str, mirrors: Mapping[str, str], key_file: str | None = None) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name == "KEY_FILE":
            if key_file is None:
                raise Failure("its source has $KEY_FILE; give a key or a key-id")
            return key_file
        if name in ("MIRROR", "PRIMARY", "SECURITY"):
            if not (url := mirrors.get("security-mirror" if name == "SECURITY" else "mirror")):
                raise Failure(f"the image's sources name no mirror for ${name}; write its URL")
            return url
        return apt_mirrors.release() if name == "RELEASE" else match[0]

    return _VARIABLE.sub(value, textwrap.dedent(source).strip())


def write_text(name: str, text: str) -> None:
    """Write sources or options, with the mode that the file has, or 0600 for a login or token."""
    mode = os.stat(node.path(name)).st_mode & 0o777 if state.exists(name) else 0o644
    is_secret = _LOGIN.search(text) or any(map(_has_token, _URL.findall(text)))
    write(name, text.encode(errors="surrogateescape"), 0o600 if is_secret else mode)


def _has_token(path: str) -> bool:
    """Tell whether a URL's path or query has a parameter for a secret, or a long random word."""
    words = re.findall(r"[A-Za-z0-9]+", re.sub(r"(?<=[0-9a-f]{4})-(?=[0-9a-f]{4})", "", path))
    is_random = any(len(w) >= _SHORTEST_TOKEN and not (w.isalpha() and w.islower()) for w in words)
    return is_random or bool(_SECRET_PARAMETER.search(path))


def write(name: str, content: bytes, mode: int) -> None:
    files.write(node.path(name, follow=False), content, mode)
    if node.is_live():
        selinux.relabel([name])
