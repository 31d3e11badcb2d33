"""The command line."""

import click

from ebc_core.runtime import options
from ebc_core.settings.phases import PHASES


@click.command("ebc-apply")
@click.argument("file", required=False, type=click.Path(allow_dash=True))
@click.option(
    "--phase",
    type=click.Choice([phase.name for phase in PHASES]),
    help="Run only this phase. The default is every phase up to files.",
)
@click.option("--dry-run", is_flag=True, help="List what would change, and change nothing.")
@options.report_format
@options.root
@options.timeout("How long a download or a system tool may make no progress")
@options.common
def cli(file: str | None, phase: str | None, dry_run: bool, as_json: bool) -> None:
    """Make the files, units, users and host settings that the settings ask for.

    FILE is any user data, or - for stdin. The default is the settings that early-boot-config
    delivered. Prints what it changes.
    """
    from ebc_apply.run import run

    run(file, phase, dry_run, as_json)
