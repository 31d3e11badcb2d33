"""Every top-level key that cloud-init knows, and what we do with it.

To add a key, give a new module of this folder a function `(config, out)` and a table `KEYS`, with
the keys that call for each function, and run `make format`. The function reads `config["key"]`,
which is a null value if the key is absent, and calls `out.put`. `AFTER` names the modules that
must run first.
"""

import copy
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings import index
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.cloud_config import expected, image_modules
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context

# Without these the machine would not be what its owner asked for.
_REFUSED = """
    apk_repos autoinstall fan mcollective snappy spacewalk zypper
"""
# The machine works without these.
_HARMLESS = """
    apt_get_command apt_get_upgrade_subcommand apt_get_wrapper apt_mirror_search
    apt_mirror_search_dns apt_pipelining authkey_hash byobu_by_default cloud_config_modules
    cloud_init_modules datasource datasource_list def_log_file disable_root_opts grub-dpkg grub_dpkg
    launch-index log_cfgs manual_cache_clean migrate no_ssh_fingerprints
    ssh ssh_fp_console_blacklist ssh_key_console_blacklist ssh_publish_hostkeys
    ssh_quiet_keygen syslog_fix_perms unverified_modules updates version yum_repo_dir
"""
_ACCESS_LISTS = ("users", "groups", "ssh_authorized_keys", "ssh_import_id")
_PASSWORD_LISTS = ("users", "list")
TRANSLATED = frozenset(index.TRANSLATOR_OF)
REFUSED = frozenset(_REFUSED.split()) - TRANSLATED
HARMLESS = frozenset(_HARMLESS.split()) - TRANSLATED
KNOWN = TRANSLATED | REFUSED | HARMLESS | {"merge_how", "merge_type"}


def translate(document: Value, context: Context) -> Table:
    out, config = Translation(context), Fields(document)
    entries = document.entries()
    if modules := image_modules.of_the_image(context.origin, entries):
        image_modules.drop_keys(entries, modules)
    for key, value in entries.items():
        if key in TRANSLATED:
            config[key] = value
        elif key in REFUSED:
            out.refuse(value, key)
        elif key in HARMLESS:
            value.ignore("it is not supported, and the machine works without it")
        elif key in _translator("users").FIELDS:
            value.warn("is ignored here; it belongs to a user, so indent it under one in `users`")
        else:
            value.warn_unknown(KNOWN)
    _replace_vendors_lists(config, context.origin)
    config.known = KNOWN
    for name in dict.fromkeys(name for key, name in index.TRANSLATOR_OF.items() if key in config):
        for function, keys in _translator(name).KEYS.items():
            if config.keys() & keys.split():
                with context.going_on_after_error():
                    _run(function, config, out)
    texts = {id(value.part): value.part.text for value in config.values()}
    out.provision = merge([expected.provision_for(texts.values(), context.origin), out.provision])
    return out.settings(document.part.name)


def _translator(name: str) -> ModuleType:
    return import_module(f"{__package__}.{name}")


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
