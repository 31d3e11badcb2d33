"""The modules that the image's lists in /etc/cloud leave out. Its builder has turned those off."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ebc_core.runtime import etc_cloud, log
from ebc_core.userdata.formats.cloud_config import order
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context

if TYPE_CHECKING:
    from ebc_core.userdata.formats.cloud_config.value import Value

LISTS = ("cloud_init_modules", "cloud_config_modules", "cloud_final_modules")
_NAMED_AFTER_THEIR_KEY = """
    ansible bootcmd chef disable_ec2_metadata final_message growpart keyboard landscape lxd ntp
    phone_home puppet rh_subscription rsyslog runcmd salt_minion snap ssh_import_id timezone
    wireguard write_files
"""
_KEYS_OF = {name: name for name in _NAMED_AFTER_THEIR_KEY.split()} | {
    "apt_configure": "apt apt_sources apt_mirror apt_proxy apt_http_proxy apt_https_proxy",
    "ca_certs": "ca_certs ca-certs",
    "disk_setup": "disk_setup fs_setup",
    "locale": "locale locale_configfile",
    "mounts": "mounts swap",
    "package_update_upgrade_install": "packages package_update package_upgrade apt_update "
    "apt_upgrade package_reboot_if_required apt_reboot_if_required",
    "power_state_change": "power_state",
    "raspberry_pi": "rpi",
    "resizefs": "resize_rootfs",
    "resolv_conf": "manage_resolv_conf resolv_conf",
    "scripts_user": "runcmd",
    "seed_random": "random_seed",
    "set_hostname": "hostname fqdn",
    "set_passwords": "password chpasswd ssh_pwauth",
    "ssh": "ssh_authorized_keys ssh_keys ssh_genkeytypes ssh_deletekeys disable_root",
    "ubuntu_drivers": "drivers",
    "ubuntu_pro": "ubuntu_pro ubuntu_advantage",
    "update_etc_hosts": "manage_etc_hosts",
    "users_groups": "users user groups",
    "yum_add_repo": "yum_repos",
}
_SCRIPT_MODULES = {
    order.SCRIPT: "scripts_user",
    order.PER_ONCE: "scripts_per_once",
    order.PER_BOOT: "scripts_per_boot",
    order.PER_INSTANCE: "scripts_per_instance",
}
_OTHER_NAMES = {"update_hostname": "set_hostname", "ubuntu_advantage": "ubuntu_pro"}
# A cloud-config for several distributions has the keys of both, and no image runs both.
_FOR_ONE_FAMILY = ("apt_configure", "yum_add_repo")


def listed(entries: Mapping[str, Value]) -> set[str] | None:
    """Return the modules in the three lists. Without all three, nothing is turned off."""
    if not all(name in entries and entries[name].is_list for name in LISTS):
        return None
    names = (_name(item) for name in LISTS for item in entries[name].items())
    return {_OTHER_NAMES.get(name, name) for name in names}


def of_the_image(origin: Origin, own: Mapping[str, Value]) -> set[str] | None:
    """Return the modules that run at a boot. A list in the user data adds to the image's."""
    if origin.is_etc_cloud or not (origin.on_node and etc_cloud.mentions(LISTS[0])):
        return None
    from ebc_core.userdata.formats.cloud_config import image_files  # A script needs no YAML else.

    with log.errors_only():  # The provider of the image's layer gives the warnings.
        image = image_files.read(Context(False, Origin(on_node=True)))
    if (names := listed(image.entries() if image else {})) is None:
        return None
    return names | {_name(item) for x in LISTS if x in own for item in own[x].one_or_more()}


def drop_keys(entries: dict[str, Value], modules: set[str], is_quiet: bool = False) -> None:
    """Take out each key whose module is not among these."""
    for module in sorted(_KEYS_OF.keys() - modules):
        for given in (entries.pop(key) for key in _KEYS_OF[module].split() if key in entries):
            if given.raw and not is_quiet:
                say = given.advise if module in _FOR_ONE_FAMILY else given.warn
                say(f"is ignored: {why_off(module)}")


def skips_script(origin: Origin, prefix: str, name: str) -> bool:
    """Tell whether the image runs no scripts of this kind, and if so, warn of it."""
    module = _SCRIPT_MODULES.get(prefix)
    module = "scripts_vendor" if origin.is_vendor_data and prefix == order.SCRIPT else module
    if is_off := module is not None and module not in (of_the_image(origin, {}) or {module}):
        log.warn(f"{name} is not run: {why_off(str(module))}")
    return is_off


def why_off(module: str) -> str:
    return f"the image's lists in /etc/cloud/cloud.cfg leave out the module {module}"


def _name(item: Value) -> str:
    """Return the module that an item names: alone, first in a list, or under `name`."""
    inner = item.entries().get("name") if item.is_mapping else [*item.one_or_more(), None][0]
    text = inner.raw if inner and isinstance(inner.raw, str) else ""
    return text.strip().replace("-", "_").removesuffix(".py").removeprefix("cc_")
