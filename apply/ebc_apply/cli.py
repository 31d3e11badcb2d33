"""The command line."""

import sys

import click

from ebc_core import state
from ebc_core.runtime import options, systemd
from ebc_core.state.phases import PHASES


@click.command("ebc-apply")
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True))
@click.option(
    "--phase",
    type=click.Choice([phase.name for phase in PHASES]),
    help="Run only this phase. The default is every phase up to files.",
)
@click.option("--dry-run", is_flag=True, help="List what would change, and change nothing.")
@click.option("--retry", is_flag=True, help="Run again the commands that failed or were cut off.")
@click.option("--host-keys", is_flag=True, help="Only make the SSH host keys that are missing.")
@click.option(
    "--safe-mode",
    is_flag=True,
    help="Only start safe mode, if the first boot has failed.",
)
@click.option(
    "--summary",
    is_flag=True,
    help="Only show the addresses, who can log in, the host keys and the verdict.",
)
@click.option(
    "--boot", is_flag=True, help="Do what ebc-apply.service does, beside the gather's unit."
)
@click.option(
    "--installed",
    is_flag=True,
    help="Only do what the packages do: note whose the host keys are, and publish the verdict.",
)
@click.option(
    "--reset-password",
    is_flag=True,
    help="Only give the default user the password whose hash is on stdin.",
)
@options.report_format
@options.root
@options.timeout("How long an early command may run, and a download or a tool make no progress")
@options.common
def cli(
    files: tuple[str, ...],
    phase: str | None,
    dry_run: bool,
    retry: bool,
    host_keys: bool,
    safe_mode: bool,
    summary: bool,
    boot: bool,
    installed: bool,
    reset_password: bool,
    as_json: bool,
) -> None:
    """Make the files, units, users and host settings that the settings ask for.

    FILES are any user data, layered in the order given; - is stdin. The default is the settings
    that early-boot-config delivered. Prints what it changes.
    """
    is_a_single_job = host_keys or safe_mode or summary or boot or installed or reset_password
    if is_a_single_job and (files or phase or dry_run or retry or as_json):
        raise click.UsageError(
            "--boot, --host-keys, --installed, --reset-password, --safe-mode and --summary "
            "take no FILE, --phase, --dry-run, --retry or --format"
        )
    if installed:
        from ebc_apply.disks import spent_wipes
        from ebc_core.state import host_key_owner, instance

        if host_key_owner.is_booted():
            host_key_owner.claim()
            instance.note_the_installation()
            spent_wipes.record()
        state.publish()
    if reset_password:
        from ebc_apply.accounts.password_reset import give_to_the_default_user

        give_to_the_default_user(sys.stdin.buffer.readline(1024).decode(errors="replace").strip())
    if boot:
        from ebc_apply.boot import as_a_unit

        as_a_unit()
    if safe_mode:
        from ebc_apply.run import enter_safe_mode

        try:
            enter_safe_mode()
        finally:  # A boot that was killed has told the console nothing.
            if systemd.is_running() and not state.exists(state.VERDICT_SHOWN):
                from ebc_apply.summary import show_on_the_console

                show_on_the_console(is_the_end=True)
    if host_keys:
        from ebc_apply.sections.host_keys import generate_missing

        generate_missing()
    if summary:
        from ebc_apply.summary import show

        show()
    if not is_a_single_job:
        from ebc_apply.run import run

        run(*files, only=phase, dry_run=dry_run, as_json=as_json, retry=retry)
