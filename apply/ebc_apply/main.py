"""The executable. The units that logins wait for do not pay for loading click."""

import os
import sys

from ebc_core.runtime import entry, host_key_owner, node
from ebc_core.state.phases import PHASES


def main() -> None:
    entry.run(_start)


def _start() -> None:
    phase = next((p.name for p in PHASES if sys.argv[1:] == ["--phase", p.name]), None)
    if sys.argv[1:] == ["--plan"]:  # Only `early-boot-config plan` passes this.
        os.environ[node.PLANNING_VARIABLE] = "1"  # Before the import, which depends on it.
        from ebc_apply.plan import describe

        describe()
    elif sys.argv[1:] == ["--installed"]:  # Only the packages' scripts pass this.
        host_key_owner.claim_if_booted()
    elif sys.argv[1:] == ["--host-keys"]:
        from ebc_apply.sections.host_keys import generate_missing

        generate_missing()
    elif entry.needs_click() and not phase:
        from ebc_apply.cli import cli

        cli()
    else:
        from ebc_apply.run import run

        run(only=phase)
