"""The `settings` table of a node with commands or packages, but no disks, links or cluster."""

from ebc_core.schema import provision, settings
from ebc_core.sections import commands, provision_checks
from ebc_core.sections.commands import Command, CommandName, Packages, Power


class Provision(provision.Provision, frozen=True):
    commands: dict[CommandName, Command] = {}
    """Programs and scripts, run in the order of their names."""
    packages: Packages = Packages()
    """Package repositories, and packages to install."""
    power: Power | None = None
    """A reboot or a shutdown after the last command."""
    script_folders: bool = False
    """Run the scripts in /var/lib/cloud/scripts/per-once, per-boot and per-instance."""


class Settings(settings.Settings, frozen=True):
    provision: Provision = Provision()


def check(given: Provision) -> None:
    provision_checks.check(given)
    commands.check(given.commands, given.packages)
