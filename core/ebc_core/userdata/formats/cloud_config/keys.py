"""Every top-level key that cloud-init knows, and what we do with it.

To add a key, write a function `(config, out)` and give it a row in `_TRANSLATED`. It reads
`config["key"]`, which is a null value if the key is absent, and calls `out.put`.
"""

import copy
from collections.abc import Callable

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.cloud_config import (
    commands,
    disks,
    expected,
    files,
    network,
    packages,
    passwords,
    system,
    users,
)
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context


def _vendor_data(config: Fields, out: Translation) -> None:
    fields = config["vendor_data"].fields("enabled", "prefix")
    fields["prefix"].ignore("a vendor's scripts run as they are")
    if not fields["enabled"].flag(default=True):
        out.context.origin.wants_vendor_data = False


def _our_own(config: Fields, out: Translation) -> None:
    keys = config["early_boot_config"].fields("skip_keys")["skip_keys"]
    out.put(keys, "cloud-config", "skip-keys", to=keys.names())


# A function runs if one of its keys is present, in this order. It may read other keys too.
_TRANSLATED: tuple[tuple[Callable[[Fields, Translation], None], str], ...] = (
    (disks.growth, "growpart resize_rootfs"),
    (disks.disk_setup, "disk_setup device_aliases"),
    (disks.fs_setup, "fs_setup"),
    (disks.mounts, "mounts mount_default_fields"),
    (disks.swap, "swap"),
    (users.groups, "groups"),
    (users.users, "users user system_info"),
    (files.write_files, "write_files"),
    (users.default_keys, "ssh_authorized_keys ssh_import_id disable_root"),
    (passwords.chpasswd, "password chpasswd"),
    (system.ssh_server, "ssh_pwauth ssh_keys ssh_genkeytypes ssh_deletekeys allow_public_ssh_keys"),
    (system.hostname, "hostname fqdn prefer_fqdn_over_hostname preserve_hostname"),
    (system.hosts, "manage_etc_hosts create_hostname_file"),
    (system.resolv_conf, "manage_resolv_conf resolv_conf"),
    (system.locale, "locale locale_configfile"),
    (system.timezone, "timezone"),
    (system.ca_certs, "ca_certs ca-certs"),
    (system.ntp, "ntp"),
    (network.network, "network"),
    (packages.packages, "packages"),
    (packages.upgrades, "package_update package_upgrade package_reboot_if_required"),
    (packages.upgrades, "apt_update apt_upgrade apt_reboot_if_required"),
    (packages.apt, "apt " + " ".join(f"apt_{name}" for name in packages.OLD_APT_KEYS)),
    (packages.yum_repos, "yum_repos"),
    (commands.bootcmd, "bootcmd"),
    (commands.runcmd, "runcmd"),
    (commands.output, "output"),
    (commands.final_modules, "cloud_final_modules"),
    (commands.phone_home, "phone_home"),
    (commands.final_message, "final_message"),
    (commands.power_state, "power_state"),
    (_vendor_data, "vendor_data"),
    (_our_own, "early_boot_config"),
)
# Without these the machine would not be what its owner asked for.
_REFUSED = """
    ansible apk_repos apt_custom_sources_list autoinstall chef disable_ec2_metadata drivers fan
    landscape lxd mcollective puppet rh_subscription rpi rsyslog salt_minion snap
    snappy spacewalk ubuntu_advantage ubuntu_pro wireguard zypper
"""
# The machine works without these.
_HARMLESS = """
    apt_get_command apt_get_upgrade_subcommand apt_get_wrapper apt_mirror_search
    apt_mirror_search_dns apt_pipelining authkey_hash byobu_by_default cloud_config_modules
    cloud_init_modules datasource datasource_list def_log_file disable_root_opts grub-dpkg grub_dpkg
    keyboard launch-index log_cfgs manual_cache_clean migrate no_ssh_fingerprints random_seed
    reporting ssh ssh_fp_console_blacklist ssh_key_console_blacklist ssh_publish_hostkeys
    ssh_quiet_keygen syslog_fix_perms unverified_modules updates version yum_repo_dir
"""
_ACCESS_LISTS = ("users", "groups", "ssh_authorized_keys", "ssh_import_id")
_PASSWORD_LISTS = ("users", "list")
TRANSLATED = frozenset(key for _, keys in _TRANSLATED for key in keys.split())
REFUSED = frozenset(_REFUSED.split())
HARMLESS = frozenset(_HARMLESS.split())
KNOWN = TRANSLATED | REFUSED | HARMLESS | {"merge_how", "merge_type"}


def translate(document: Value, context: Context) -> Table:
    out, config = Translation(context), Fields(document)
    for key, value in document.entries().items():
        if key in TRANSLATED:
            config[key] = value
        elif key in REFUSED:
            out.refuse(value, key)
        elif key in HARMLESS:
            value.ignore("it is not supported, and the machine works without it")
        elif key in users.FIELDS:
            value.warn("is ignored here; it belongs to a user, so indent it under one in `users`")
        else:
            value.warn_unknown(KNOWN)
    _replace_vendors_lists(config, context.origin)
    config.known = KNOWN
    functions = [function for function, keys in _TRANSLATED if config.keys() & keys.split()]
    for function in dict.fromkeys(functions):
        with context.going_on_after_error():
            _run(function, config, out)
    texts = {id(value.part): value.part.text for value in config.values()}
    out.provision = merge([expected.provision_for(texts.values(), context.origin), out.provision])
    return out.settings(document.part.name)


def _replace_vendors_lists(config: Fields, origin: Origin) -> None:
    """Note the owner's keys that say who may log in, or take the same keys out of the vendor's."""
    if not origin.is_vendor_data:
        origin.access_lists.update(key for key in _ACCESS_LISTS if config[key].is_given)
        if config["chpasswd"].is_mapping and config["chpasswd"].entries().keys() & _PASSWORD_LISTS:
            origin.access_lists.add("chpasswd")
        return
    for key in sorted(origin.access_lists & config.keys()):
        config.pop(key).note("is replaced by the user data's")


def _run(function: Callable[[Fields, Translation], None], config: Fields, out: Translation) -> None:
    before = copy.deepcopy(out.provision) if out.context.origin.is_vendor_data else None
    try:
        function(config, out)
    except Failure as failure:
        if before is None or out.context.budget.is_spent():
            raise
        log.warn(f"skipping a key of the vendor data: {failure}")
        out.provision = before
