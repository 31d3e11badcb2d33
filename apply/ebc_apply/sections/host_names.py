"""The host's short and full name, and /etc/hosts."""

import re
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.tree import distribution
from ebc_apply.tree.view import Tree
from ebc_core.runtime import log
from ebc_core.schema.host import Hostname, Network
from ebc_core.schema.settings import Settings
from ebc_core.sections.files import File
from ebc_core.sections.host_names import HostNames
from ebc_core.settings import platform, setting_files
from ebc_core.settings.tree import clean_path

_HOSTS = "/etc/hosts"
_LOCALHOST = [
    "127.0.0.1 localhost",
    "::1 localhost ip6-localhost ip6-loopback",
    "ff02::1 ip6-allnodes",
    "ff02::2 ip6-allrouters",
]
_OWN_ADDRESS = "127.0.1.1"
_NAME_IN_TEMPLATE = r"\{\{ *(hostname|fqdn) *\}\}|\$\{?(hostname|fqdn)\b\}?"


class _Names(NamedTuple):
    short: str
    full: str

    @classmethod
    def of(cls, name: str, fqdn: str | None) -> "_Names":
        return cls(name.partition(".")[0], fqdn or name)


def expand(settings: Settings) -> Settings:
    return replace(settings, network=Network(_chosen(settings)))


def _chosen(settings: Settings) -> str | None:
    """Return the name for /etc/hostname, or None to leave the image's."""
    provision = settings.provision
    given = provision.hostname or HostNames()
    if settings.network.hostname:
        return settings.network.hostname
    if name := given.short or given.fqdn:
        names = _Names.of(name, given.fqdn)
        return names.full if _prefers_fqdn(given) else names.short
    name = _from_platform(settings)
    paths = map(clean_path, (*provision.files, *provision.links))
    if name is None or setting_files.HOSTNAME in paths:
        return None
    if given.prefer_fqdn is None:
        if (Tree().read(setting_files.HOSTNAME) or "").strip() == name:
            return name  # A machine that goes by its full name is not renamed.
        if platform.read(settings.platform).values.get("name") == "gcp":
            return name.partition(".")[0]  # Its full names are often too long for the kernel.
    return name if _prefers_fqdn(given) else name.partition(".")[0]


def _prefers_fqdn(given: HostNames) -> bool:
    is_said = given.prefer_fqdn is not None
    return bool(given.prefer_fqdn) if is_said else distribution.identify(Tree()).is_red_hat


def _from_platform(settings: Settings) -> str | None:
    if not settings.provision.platform_hostname:
        return None
    name = platform.read(settings.platform).values.get("hostname")
    try:
        return msgspec.convert(name, Hostname) if name else None
    except msgspec.ValidationError:
        log.warn("settings.platform.hostname is not a host name, so it is not used")
        return None


def plan(settings: Settings, files: HostFiles) -> None:
    """Plan /etc/hosts. /etc/hostname has been planned with the settings outside `provision`."""
    planner = files.planner
    planner.tree.now_planning(("provision", "hosts"))
    hosts, tree = settings.provision.hosts, planner.tree
    if hosts is None:
        return
    path = tree.resolve(_HOSTS, follow=True)
    replaces = hosts.replace and path not in tree.planned  # An entry under `files` is kept.
    is_ours = tree.get(path) is None or _LOCALHOST[0] in planner.journal.recorded(path, "line")
    lines = list(_LOCALHOST) if replaces or is_ours else []
    # The entries come before the host's own line, so that one of them can give it a real address.
    lines += [" ".join([address, *names]) for address, names in hosts.entries.items() if names]
    own = _own_names(settings, tree) if hosts.own_name else None
    if own:
        lines.append(" ".join(dict.fromkeys([_OWN_ADDRESS, own.full, own.short])))
    elif hosts.own_name:
        log.warn(f"{_HOSTS} gets no line for this host, since the host has no name")
    if replaces and own and (given := _from_template(tree, own)):
        # A template that was only appended to, on an image that had none, lacks the usual lines.
        is_whole = any("localhost" in line.split() for line in given)
        lines = [*(lines[len(_LOCALHOST) : -1] if is_whole else lines), *given]
    outdated = ".*" if replaces else rf"\s*{re.escape(_OWN_ADDRESS)}\s" if own else None
    planner.lines(path, lines, File(), outdated)


def _from_template(tree: Tree, own: _Names) -> list[str]:
    """Return the lines of cloud-init's template for this distribution, without its comments."""
    found = distribution.identify(tree)
    family = "debian" if found.is_debian else "redhat" if found.is_red_hat else found.id
    family = "suse" if family.startswith(("sle", "opensuse")) else family
    text = tree.read(path := f"/etc/cloud/templates/hosts.{family}.tmpl") or ""
    names = {"hostname": own.short, "fqdn": own.full}
    plain = re.sub(_NAME_IN_TEMPLATE, lambda m: names[m[1] or m[2]], _without_notes(text))
    if re.search(r"\{[{%]", plain):
        from ebc_core.userdata.envelopes import template  # Slow to load, and seldom needed.

        plain = template.render(text, names, path)
    lines = map(str.strip, plain.removeprefix("\ufeff").splitlines())
    return [line for line in lines if line[:1] not in ("", "#")]


def _without_notes(text: str) -> str:
    first, *rest = text.split("{#")
    return first + "".join(each.partition("#}")[2] for each in rest)


def _own_names(settings: Settings, tree: Tree) -> _Names | None:
    lines = map(str.strip, (tree.read(setting_files.HOSTNAME) or "").splitlines())
    name = next((line for line in lines if line[:1] not in ("", "#")), None)
    if name is None or name.partition(".")[0] == "localhost":
        return None
    given = settings.provision.hostname or HostNames()
    longer = (settings.network.hostname, given.short, _from_platform(settings))
    fqdn = given.fqdn or next((n for n in longer if n and n.startswith(f"{name}.")), None)
    return _Names.of(given.short or name if name == fqdn else name, fqdn)
