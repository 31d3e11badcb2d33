"""Packages, and the repositories of apt and dnf."""

import re
import shlex

from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.cloud_config import order
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

# Each was a top-level key, with apt_ before it.
OLD_APT_KEYS = (
    *("sources", "mirror", "preserve_sources_list"),
    *("proxy", "http_proxy", "https_proxy", "ftp_proxy"),
)
_FURTHER_APT_KEYS = (
    *("conf", "primary", "security", "debconf_selections"),
    *("sources_list", "disable_suites", "add_apt_repo_match"),
)
# The names that a template for `sources_list` may use, and ours for the same.
_IN_SOURCES_LIST = {name: f"${{{name.upper()}}}" for name in ("mirror", "primary", "security")}
_IN_SOURCES_LIST |= {"codename": "${RELEASE}"}
_POCKETS = ("updates", "backports", "security", "proposed")
_APT = ("packages", "apt")


def packages(config: Fields, out: Translation) -> None:
    names, snaps = [], []
    for item in config["packages"].one_or_more():
        if not item.is_mapping:
            names.append(_package(item))
        elif item.entries().keys() <= {"apt", "snap"}:
            managers = item.fields("apt", "snap")
            names += map(_package, managers["apt"].one_or_more())
            snaps += managers["snap"].one_or_more()
        else:
            raise item.error("must be a name, or [NAME, VERSION]")
    if names := list(dict.fromkeys(filter(None, names))):
        out.put(config["packages"], "packages", "install", to=names)
        _go_on_after_failure(config["packages"], out)
    if snaps:
        from ebc_core.userdata.formats.cloud_config import snap  # Few configs need it.

        snap.install(config["packages"], snaps, out)


def _package(item: Value) -> str:
    words = [word.strip() for word in item.texts()]
    if len(words) > 2:
        raise item.error("must be a name, or [NAME, VERSION]; give each package its own `- `")
    if words and re.match(r"[^@].*[\s,]", words[0]):
        item.advise("has a space or a comma, but is one name; give each package its own `- `")
    return "=".join(filter(None, words))


def _go_on_after_failure(source: Value, out: Translation) -> None:
    out.table(source, "packages")["on-failure"] = "continue"


def upgrades(config: Fields, out: Translation) -> None:
    for name in ("update", "upgrade", "reboot_if_required"):
        spellings = [config[f"{prefix}_{name}"] for prefix in ("package", "apt")]
        wanted = True in [value.flag() for value in spellings]
        for value in spellings:
            out.put(value, "packages", name.replace("_", "-"), to=wanted)
            if wanted:
                _go_on_after_failure(value, out)


def apt(config: Fields, out: Translation) -> None:
    fields = config["apt"].fields(*OLD_APT_KEYS, *_FURTHER_APT_KEYS)
    fields["old_sources_list"] = config["apt_custom_sources_list"]
    fields["sources_list"] = fields.first("sources_list", "old_sources_list")
    for name in OLD_APT_KEYS:
        fields[f"old_{name}"] = config[f"apt_{name}"]
        fields[name] = fields.first(name, f"old_{name}")
    _sources(fields["sources"], out)
    _apt_conf(fields, out)
    _mirrors(fields, out)
    selections = fields["debconf_selections"]
    if text := "\n".join(value.text() for value in selections.entries().values()):
        script = f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(text)} | debconf-set-selections\n"
        name = order.name(order.DEBCONF, "selections", out.context.origin)
        out.put(selections, "commands", name, to=order.command(script, when="early"))
    if fields["add_apt_repo_match"].is_given:
        fields["add_apt_repo_match"].note("is not needed: add-apt-repository gets each shorthand")
    if "packages" in out.provision:
        _go_on_after_failure(config["apt"], out)


def _apt_conf(fields: Fields, out: Translation) -> None:
    proxies = {"http": fields.first("http_proxy", "proxy"), "https": fields["https_proxy"]}
    for scheme, proxy in proxies.items():
        if proxy.text():
            out.put(proxy, *_APT, f"{scheme}-proxy", to=proxy.text().strip())
    if conf := fields["conf"].text():
        out.put(fields["conf"], *_APT, "conf", to=conf)
    if ftp := fields["ftp_proxy"].text().strip():
        if re.search(r'[\s"]', ftp):
            raise fields["ftp_proxy"].error("must be a URL without spaces or quotes")
        out.put(fields["ftp_proxy"], *_APT, "conf", to=f'Acquire::ftp::Proxy "{ftp}";\n{conf}')


def _mirrors(fields: Fields, out: Translation) -> None:
    if fields["preserve_sources_list"].flag():
        for name in ("mirror", "primary", "security", "sources_list", "disable_suites"):
            fields[name].ignore("preserve_sources_list is true")
        return
    _main_sources(fields, out)
    primary, security = _candidates(fields["primary"]), _candidates(fields["security"])
    if url := fields["mirror"].text().strip():
        primary.append((fields["mirror"], {"url": url}))
    for key, candidates in (("mirror", primary), ("security-mirror", security + primary)):
        mirrors: list[Table] = []
        for _, mirror in candidates:
            if not mirrors or "arches" in mirrors[-1]:  # None is reached after one that suits all.
                mirrors.append(dict(mirror))
        if mirrors:
            is_plain = mirrors[0].keys() == {"url"}
            out.put(candidates[0][0], *_APT, key, to=mirrors[0]["url"] if is_plain else mirrors)


def _main_sources(fields: Fields, out: Translation) -> None:
    if fields["sources_list"].text().strip():
        from ebc_core.userdata.formats.cloud_config import modules  # Few configs need it.

        ours = {name.strip("${}"): name for name in _IN_SOURCES_LIST.values()}
        names = _IN_SOURCES_LIST | ours | {"primary_key": "", "security_key": ""}
        text = modules.rendered(fields["sources_list"], names, out)
        text = re.sub(r"\$(?:\{(\w+)\}|(\w+))", lambda x: names.get(x[1] or x[2], x[0]), text)
        out.put(fields["sources_list"], *_APT, "sources-list", to=text)
    short = {name: f"$RELEASE-{name}" for name in _POCKETS} | {"release": "$RELEASE"}
    if suites := [short.get(name, name) for name in fields["disable_suites"].names()]:
        out.put(fields["disable_suites"], *_APT, "disable-suites", to=suites)


def _candidates(value: Value) -> list[tuple[Value, Table]]:
    """Return the mirrors in the order in which a node tries them against its architecture."""
    particular, default = [], list[tuple[Value, Table]]()
    for item in value.one_or_more():
        fields = item.fields("arches", "uri", "search", "search_dns", "key", "keyid", "keyserver")
        urls = fields["uri" if fields["uri"].raw else "search"].one_or_more()
        for other in urls[1:]:
            other.ignore("the first mirror is used, without a search")
        if fields["search_dns"].flag():
            fields["search_dns"].ignore("mirrors are not looked up in DNS")
        if not (urls and urls[0].text()):
            fields.first("key", "keyid").ignore("the mirror has no uri")
            continue
        mirror, arches = {"url": urls[0].text().strip()} | _key(fields), fields["arches"].names()
        if named := [name for name in arches if name != "default"]:
            particular.append((item, mirror | {"arches": named}))
        if "default" in arches or not (arches or default):
            for earlier, _ in default:
                earlier.ignore(f"the mirror at line {item.line} is the default")
            default = [(item, mirror)]
        elif not arches:
            item.ignore("it has no arches, and another mirror is the default")
    return particular + default


def _key(fields: Fields) -> Table:
    given = {"key-id": fields["keyid"].text().strip(), "key": fields["key"].text()}
    given["keyserver"] = fields["keyserver"].text().strip()
    return {name: text for name, text in given.items() if text}


def _sources(value: Value, out: Translation) -> None:
    known = ("source", "key", "keyid", "keyserver", "filename", "append")
    if value.is_list:  # The old form.
        entries = {f"cloud-config-{n:03}": item for n, item in enumerate(value.items(), 1)}
    else:
        entries = value.entries()
    by_file: dict[str, list[str]] = {}
    for given, item in entries.items():
        fields, name = item.fields(*known), _file_name(given)
        if value.is_list and not fields["filename"].raw:
            fields["filename"] = item.holding("cloud_config_sources.list")
        if not any(fields[field].text() for field in ("source", "key", "keyid")):
            item.warn("is ignored, since it has no source, key or keyid")
            continue
        entry = _source(name, fields, out)
        if "source" in entry and not re.fullmatch(r"\S+", entry["source"]):
            sharing = by_file.setdefault(entry.get("filename", name).removesuffix(".list"), [])
            if fields["append"].flag(default=True):
                entry["append"] = True
            else:
                _replace(sharing, entry, out.table(item, *_APT, "sources"))
            sharing.append(name)


def _replace(names: list[str], entry: Table, sources: Table) -> None:
    """Take the named sources out in favour of `entry`, which gets their key if it has none."""
    while names:
        earlier = sources.pop(names.pop())
        if not entry.keys() & {"key", "key-id"}:
            entry |= {key: value for key, value in earlier.items() if key.startswith("key")}


def _source(name: str, fields: Fields, out: Translation) -> Table:
    path = (*_APT, "sources", name)
    if path in out.sources:
        raise fields.whole.error(
            f"has the file name of the source at line {out.sources[path].line}; rename one"
        )
    entry = out.table(fields.whole, *path)
    if text := fields["source"].text():
        out.put(fields["source"], *path, "source", to=text.strip())
    for key, text in _key(fields).items():
        out.put(fields[key.replace("-", "")], *path, key, to=text)
    if text := fields["filename"].text():
        out.put(fields["filename"], *path, "filename", to=_file_name(text))
    return entry


def _file_name(text: str) -> str:
    return re.sub(r"(?a)[^\w.:+-]", "_", text.rpartition("/")[2])


def yum_repos(config: Fields, out: Translation) -> None:
    for name, repository in config["yum_repos"].entries().items():
        path = ("packages", "dnf", "repos", name.replace(" ", "-"))
        if path in out.sources:
            repository.ignore(f"the repository at line {out.sources[path].line} has the same id")
            continue
        out.table(repository, *path)
        for option, value in repository.entries().items():
            out.put(value, *path, option.lower().strip().replace("-", "_"), to=_dnf_option(value))
        _go_on_after_failure(repository, out)


def _dnf_option(value: Value) -> bool | str | list[str]:
    """Return an option's value. dnf reads several lines, such as `gpgkey`'s URLs, as a list."""
    if isinstance(value.raw, bool):
        return value.raw
    lines = [line.strip() for text in value.texts() for line in text.split("\n") if line.strip()]
    return lines if value.is_list or len(lines) > 1 else "".join(lines)


AFTER = ("users",)
KEYS = {
    packages: "packages",
    upgrades: (
        "package_update package_upgrade package_reboot_if_required "
        "apt_update apt_upgrade apt_reboot_if_required"
    ),
    apt: "apt apt_custom_sources_list " + " ".join(f"apt_{name}" for name in OLD_APT_KEYS),
    yum_repos: "yum_repos",
}
