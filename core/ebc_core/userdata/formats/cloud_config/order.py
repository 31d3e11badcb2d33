"""The commands that cloud-init's formats become. They run in the order of their names."""

from ebc_core.settings.tree import Table
from ebc_core.userdata.origin import Origin

HELPER = "05-cloud-init-per"
BOOTHOOK = "10-boothook-"
RANDOM_SEED = "15-"
BOOTCMD = "20-bootcmd"
DEBCONF = "25-debconf-"
_VENDOR = "30-vendor-"
PER_ONCE = "41-per-once-"
PER_BOOT = "42-per-boot-"
PER_INSTANCE = "43-per-instance-"
SCRIPT = "50-"  # With the script's file name, or "runcmd".
PHONE_HOME = "80-phone-home"
FINAL_MESSAGE = "90-final-message"
# The modules, in cloud-init's order, under the step of the commands phase that they come before.
_MODULES = {
    "repositories": ("fs-setup", "rsyslog", "snap-users", "wireguard", "snap"),
    "packages": ("ubuntu-pro", "rh-subscription", "rpi", "metadata-block"),
    "deferred-files": ("ntp", "snaps", "landscape", "lxd", "drivers"),
    "script-folders": ("puppet", "chef", "ansible", "salt-minion"),
}
_STEP_OF = {module: step for step, modules in _MODULES.items() for module in modules}


def name(prefix: str, file_name: str, origin: Origin) -> str:
    """A vendor's scripts run before the user's, and are never replaced by them."""
    if not origin.is_vendor_data:
        return prefix + file_name
    return _VENDOR + file_name if prefix == SCRIPT else f"{prefix}0-vendor-{file_name}"


def of_module(module: str, verb: str) -> tuple[str, Table]:
    """Return the name of a module's command, and the fields that all such commands have."""
    number = 11 + list(_STEP_OF).index(module)
    return f"{number}-{verb}-{module}", {"before": _STEP_OF[module], "on-failure": "continue"}


def command(script: str, when: str = "", every_boot: bool = False) -> Table:
    """Return a command for a script. As in cloud-init, its failure does not stop what follows."""
    fields = {"when": when, "every-boot": every_boot, "on-failure": "continue", "script": script}
    return {key: value for key, value in fields.items() if value}
