"""/etc/cloud as a layer of settings.

It is a cloud-config that also configures cloud-init itself, and whose stock text repeats our own
defaults. Those parts give no setting, so that they cannot stand in the way of a later layer.
"""

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup
from ebc_core.userdata.formats.cloud_config import image_files, image_modules, keys
from ebc_core.userdata.formats.cloud_config.value import Value
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context

_FOR_CLOUD_INIT = """
    _log datasource datasource_list disable_vmware_customization output resize_rootfs_tmp
    vendor_data vmware_cust_file_max_wait allow_raw_data disable_network_activation
"""
_STOCK_USER = {"lock_passwd": True, "shell": "/bin/bash"}
_ALL_OF_SUDO = "ALL=(ALL)NOPASSWD:ALL"
# What -cloud turns on, and the image turns off by leaving out a module.
_WITHOUT: dict[str, Table] = {
    "growpart": {"grow-root": False},
    "set_hostname": {"platform-hostname": False},
    "users_groups": {"default-user": {"enabled": False}},
    "ssh": {"ssh": {"delete-host-keys": False}},
}


def settings() -> Table:
    """Return the layer. A key that cannot be used is left out, with a warning."""
    context = Context(False, Origin(on_node=True))
    context.origin.is_etc_cloud = True
    with context.closing:
        document = image_files.read(context)
    if document is None:
        return {}
    entries, own, off = document.entries(), list[Table](), list[Table]()
    if (modules := image_modules.listed(entries)) is not None:
        image_modules.drop_keys(entries, modules, is_quiet=True)
        off = [table for module, table in _WITHOUT.items() if module not in modules]
    for take in (_network, _default_user, _switches):
        try:
            own.append(take(entries, context))
        except Failure as failure:
            log.warn(f"leaving out a key of the image: {failure}")
    for key in (*_FOR_CLOUD_INIT.split(), *image_modules.LISTS, *keys.HARMLESS):
        entries.pop(key, None)
    for key in sorted(entries.keys() - keys.KNOWN):
        with log.only_advice():  # Other programs keep keys of their own here.
            entries.pop(key).warn_unknown(keys.KNOWN)
    provision = merge([_translated(document, entries, context), *own, *off])
    for key, place in provision.get("cloud-config", {}).pop("unsupported", {}).items():
        log.warn(f"{place}: skipping {key}, which is not supported")
    return {"provision": provision} if provision else {}


def _translated(document: Value, entries: dict[str, Value], context: Context) -> Table:
    def translate(some: dict[str, Value]) -> Table:
        return lookup(keys.translate(document.holding(some), context), "provision") or {}

    try:
        return translate(entries)
    except Failure:
        pass
    for key in list(entries):
        try:
            with log.errors_only():
                translate({key: entries[key]})
        except Failure as failure:
            log.warn(f"leaving out a key of the image: {failure}")
            del entries[key]
    return translate(entries)


def _network(entries: dict[str, Value], context: Context) -> Table:
    """Take the key `network`, which counts here, and takes the place of the platform's network."""
    if not (given := entries.pop("network", None)) or not given.raw:
        return {}
    if (config := given.entries().get("config")) and config.raw == "disabled":
        return {"network": {"from-platform": False, "fallback": False}}
    whole = given.holding({"network": given})
    network = lookup(keys.translate(whole, context), "provision") or {}
    return merge([network, {"network": {"from-platform": False}}])


def _default_user(entries: dict[str, Value], _: Context) -> Table:
    """Take the default user's name and groups, and leave of `system_info` what else is unusual."""
    info = entries.pop("system_info", None)
    if not (user := info and info.entries().get("default_user")) or not info:
        return {}
    fields = {key: x for key, x in user.entries().items() if _STOCK_USER.get(key, ()) != x.raw}
    usual: Table = {"usual-name": fields.pop("name").text()} if "name" in fields else {}
    if "sudo" in fields and [x.replace(" ", "") for x in fields["sudo"].texts()] == [_ALL_OF_SUDO]:
        del fields["sudo"]
        if "groups" in fields and not fields["groups"].is_mapping:
            usual["usual-groups"] = fields.pop("groups").names()
    if "users" not in entries or "default" in (x.raw for x in entries["users"].one_or_more()):
        entries["system_info"] = info.holding({"default_user": user.holding(fields)})
    parse(layer := {"provision": {"default-user": usual}})
    return layer["provision"]


def _switches(entries: dict[str, Value], _: Context) -> Table:
    if (allow := entries.pop("allow_userdata", None)) and not allow.flag(default=True):
        allow.ignore("to keep user data out, mask the platform's provider")
    apt = entries["apt"].entries() if "apt" in entries and entries["apt"].is_mapping else {}
    if apt.keys() == {"preserve_sources_list"}:
        del entries["apt"]  # The sources stay as they are unless a layer names a mirror.
    found: Table = {}
    if (manual := entries.pop("manual_cache_clean", None)) and manual.flag():
        found["follow-instance"] = False
    if "ssh_pwauth" in entries and entries["ssh_pwauth"].as_flag() is False:
        del entries["ssh_pwauth"]  # As in cloud-init, a platform's password login wins over it.
        found["ssh"] = {"password-login": "if-asked"}
    return found
