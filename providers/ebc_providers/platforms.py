"""Telling which platform this is from DMI, so that no other platform's service is waited for."""

import os

from ebc_core.runtime import log, node

VARIABLE = "EARLY_BOOT_CONFIG_PLATFORM"


def running_on(platform: str, recognised: bool) -> bool:
    if recognised or os.environ.get(VARIABLE, "").lower() == platform:
        return True
    log.info(f"no data: DMI does not show {platform}; set {VARIABLE}={platform} to look anyway")
    return False


def may_use_default_address(variable: str) -> bool:
    if not node.is_live():
        log.info(f"no data: no default address is contacted under --root; set {variable} to one")
    return node.is_live()
