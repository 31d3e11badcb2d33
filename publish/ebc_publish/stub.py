"""Ignition configs that only point to others."""

import base64
import hashlib
import json
import re
import ssl
from collections.abc import Sequence
from urllib.parse import quote

from ebc_core.net import proxies
from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.ignition.config import VERSIONS

_FIRST_WITH_GS_URLS = "3.2.0"
_DEFAULT = {2: "2.3.0", 3: "3.0.0"}
# The flags behind each section, and the first spec of each generation that has it.
_SECTIONS = {
    "proxy": ("--proxy and --no-proxy", {2: "2.4.0", 3: "3.1.0"}),
    "security": ("--ca-file", {2: "2.2.0", 3: "3.0.0"}),
}
_CERTIFICATE = rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"


def network(proxy: str | None, no_proxy: Sequence[str], ca_files: Sequence[str]) -> Table:
    """The sections of a stub that tell the machine how to reach the bucket."""
    routes: Table = {}
    if proxy:
        try:
            url = proxies.parse(proxy).geturl()
        except Failure as failure:
            raise BadUsage(f"--proxy: {failure}") from None
        routes = {"httpProxy": url, "httpsProxy": url}
    if hosts := ",".join(no_proxy).replace(",", " ").split():
        routes["noProxy"] = list(dict.fromkeys(hosts))
    sections: Table = {"proxy": routes} if routes else {}
    # One source each, since an older Ignition reads only the first of a bundle. None may repeat.
    if found := dict.fromkeys(each for name in ca_files for each in _certificates(name)):
        sources = [{"source": f"data:;base64,{base64.b64encode(pem).decode()}"} for pem in found]
        sections["security"] = {"tls": {"certificateAuthorities": sources}}
    return sections


def _certificates(name: str) -> list[bytes]:
    """Return only a file's certificates, so that a private key beside them stays here."""
    data = limits.read_file(name)
    if data is None:
        raise Failure(f"{name}: there is no such file")
    found = [pem + b"\n" for pem in re.findall(_CERTIFICATE, data)]
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(
            cadata=b"".join(found).decode()
        )
    except (ssl.SSLError, ValueError):
        raise Failure(f"{name}: --ca-file needs valid certificates in PEM form") from None
    return found


def version(asked: str | None, generation: int | None, sections: Table) -> str:
    """The spec for a stub with these sections, that points to a config of this generation."""
    if asked is None:
        generation = generation or 2
        return max([_DEFAULT[generation], *(_SECTIONS[name][1][generation] for name in sections)])
    chosen = asked if asked in VERSIONS else f"{asked}.0"
    if chosen not in VERSIONS:
        raise BadUsage(f"--ignition-version must be one of {', '.join(v[:3] for v in VERSIONS)}")
    if generation not in (None, int(chosen[0])):
        raise BadUsage(
            f"the config is of spec {generation}, which Ignition cannot reach from a stub of "
            f"spec {chosen[:3]}; leave --ignition-version out, or give a {generation}.x"
        )
    for name in sections:
        flags, since = _SECTIONS[name]
        if chosen < (needed := since[int(chosen[0])]):
            raise BadUsage(
                f"spec {chosen[:3]} has no place for {flags}; "
                f"leave --ignition-version out, or give {needed[:3]}"
            )
    return chosen


def for_gs_url(spec: str, may_raise: bool) -> str:
    """Return the spec for a stub with a gs:// URL, and warn if Ignition itself would refuse it."""
    if may_raise and spec >= "3":
        return max(spec, _FIRST_WITH_GS_URLS)
    if spec < _FIRST_WITH_GS_URLS:
        log.warn(f"spec {spec[:3]} has no gs:// URLs, so only early-boot-config reads this stub")
    return spec


def text(spec: str, sections: Table, url: str, data: bytes) -> str:
    """The stub for `data` at `url`. Every spec knows SHA-512."""
    verification = {"hash": f"sha512-{hashlib.sha512(data).hexdigest()}"}
    stub = _pointer(spec, sections, [{"source": url, "verification": verification}])
    if tight := [name for name, (limit, _) in limits.PLATFORMS.items() if len(stub) > limit]:
        log.warn(f"the stub has {len(stub):,} bytes, too many for {', '.join(tight)}")
    return stub


def parent(generation: int, children: Sequence[bytes]) -> str:
    """A config that holds these configs, in order."""
    references = [{"source": f"data:,{quote(child, safe='')}"} for child in children]
    return _pointer(_DEFAULT[generation], {}, references) + "\n"


def _pointer(spec: str, sections: Table, references: list[Table]) -> str:
    # Not `replace`, after which Ignition forgets the proxy and the CAs.
    config = {"append" if spec < "3" else "merge": references}
    document = {"ignition": {"version": spec, "config": config, **sections}}
    return json.dumps(document, separators=(",", ":"))
