"""The command line. Each command imports what it alone needs."""

import os
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

import click

from ebc_cli.listing import list_providers
from ebc_cli.trying import try_image
from ebc_core import state
from ebc_core.runtime import log, node, options, report
from ebc_core.runtime.entry import output, output_changes
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_orchestrator.discover import Choice, discover


def _provider_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that choose the providers. They are taken before or after the subcommand."""

    def keep(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
        if value is not None:
            context.meta[str(parameter.name)] = value

    kept: dict[str, Any] = {"callback": keep, "expose_value": False}
    folder = click.Path(exists=True, file_okay=False)
    for option in (
        options.timeout("Each provider's whole budget"),
        click.option("--providers-dir", type=folder, help="Use this folder's providers.", **kept),
        click.option("--variant", metavar="NAME", help="Use a built-in set, such as aws.", **kept),
        options.root,
    ):
        command = option(command)
    return command


def _require_apply() -> None:
    if not PathFinder.find_spec("ebc_apply"):
        raise Failure("ebc-apply is not installed; install the package early-boot-config-apply")


def _chosen() -> Choice:
    given = click.get_current_context().meta
    if "variant" in given and "providers_dir" in given:
        raise BadUsage("give --variant or --providers-dir, not both")
    return Choice(given.get("variant"), given.get("providers_dir"))


@click.group("early-boot-config", invoke_without_command=True)
@_provider_options
@click.option("--socket-path", metavar="PATH", help="Also send to the Bottlerocket API here.")
@click.option("--access-only", is_flag=True, help="Only gather and save what safe mode needs.")
@options.common
def cli(socket_path: str | None, access_only: bool) -> None:
    """Gather a node's user data, merge it and deliver it.

    With no command, this is the gather alone: it runs every provider, merges their settings in name
    order, and writes /var/lib/early-boot-config/settings.json.
    """
    has_command = click.get_current_context().invoked_subcommand is not None
    if access_only and (has_command or socket_path):
        raise BadUsage("--access-only takes no command and no --socket-path")
    if access_only:
        from ebc_orchestrator.access import gather_alone

        gather_alone(_chosen())
    elif not has_command:
        from ebc_orchestrator.run import gather_and_deliver

        gather_and_deliver(_chosen(), socket_path)


@cli.command()
@click.argument("key", default="")
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "toml"], case_sensitive=False),
    help="Print JSON (the default without --explain) or TOML.",
)
@click.option("--explain", is_flag=True, help="Say who set each key, and whom they overrode.")
@click.option("--reveal", is_flag=True, help="Do not hide secrets.")
@click.option("--delivered", is_flag=True, help="Print what the node booted with.")
@_provider_options
@options.common
def show(key: str, form: str | None, explain: bool, reveal: bool, delivered: bool) -> None:
    """Print the merged settings, or one KEY, writing nothing.

    Secrets are hidden on a terminal, and with --explain.
    """
    from ebc_cli.show import delivered_settings, gathered_settings, render

    reveal = reveal or not (explain or os.isatty(1))
    settings, layers = delivered_settings(explain) if delivered else gathered_settings(_chosen())
    output(render(settings, layers if explain else None, key, form, reveal))


@cli.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("--fetch", is_flag=True, help="Also download and verify every URL.")
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@click.option(
    "--signers",
    type=click.Path(exists=True, dir_okay=False),
    metavar="FILE",
    help="Take only what is signed, as an image with this allowed-signers file does.",
)
@options.identity
@options.timeout("How long --fetch may take for each FILE and each URL")
@options.report_format
@options.files_dir
@options.common
def check(
    files: tuple[str, ...],
    fetch: bool,
    strict: bool,
    as_json: bool,
    files_dir: str | None,
    signers: str | None,
) -> None:
    """Decode and validate user data as a boot would.

    Reports every error that it finds, and warns of what would lock people out. FILES are layered
    in the order given; - is stdin.
    """
    from ebc_cli.check import check_files

    check_files(files, fetch, strict, as_json, files_dir, signers)


@cli.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option(
    "--format",
    "form",
    type=click.Choice(["toml", "json", "provider"], case_sensitive=False),
    default="toml",
    help="Print TOML (the default), JSON, or the SettingsJson that a provider prints.",
)
@click.option("--fetch", is_flag=True, help="Also download the user data that FILES refer to.")
@options.identity
@options.timeout("How long --fetch may take for each FILE")
@options.files_dir
@options.common
def convert(files: tuple[str, ...], form: str, fetch: bool, files_dir: str | None) -> None:
    """Print any user data, such as a cloud-config, as settings.

    FILES are layered in the order given; - is stdin. What does not carry over is named on stderr.
    """
    from ebc_cli.convert import convert_files

    convert_files(files, form, fetch, files_dir)


@cli.command()
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True))
@click.option("--exit-code", is_flag=True, help="Exit 3 if there are changes.")
@click.option("--reveal", is_flag=True, help="Do not hide secrets.")
@click.option("--no-fetch", is_flag=True, help="Download nothing that FILES or the settings name.")
@options.identity
@options.report_format
@_provider_options
@options.files_dir
@options.common
def plan(
    files: tuple[str, ...],
    exit_code: bool,
    reveal: bool,
    no_fetch: bool,
    as_json: bool,
    files_dir: str | None,
) -> None:
    """Show what a first boot would do, and who could log in.

    The image under --root gives its own layers, and FILES take the place of the platform's user
    data; - is stdin. This needs no root, and writes nothing.
    """
    _require_apply()
    from ebc_cli.plan.command import plan

    if plan(discover(_chosen()), files, not no_fetch, reveal, as_json, files_dir) and exit_code:
        raise SystemExit(3)


cli.add_command(try_image)


@cli.command()
@click.argument("path")
@click.option("--reveal", is_flag=True, help="Do not hide secrets.")
@options.report_format
@options.root
@options.common
def blame(path: str, reveal: bool, as_json: bool) -> None:
    """Tell which layer wrote PATH, and whether it has changed since."""
    from ebc_cli import blame

    found = blame.collect(path, reveal)
    output(blame.as_json(found) if as_json else blame.as_text(found))


@cli.command()
@options.report_format
@_provider_options
@options.common
def providers(as_json: bool) -> None:
    """List the providers in order, each with its path.

    To try one, run that path as root. With --log-level trace, it shows each request.
    """
    list_providers(discover(_chosen()), as_json)


@cli.command()
@click.option("--wait", is_flag=True, help="First wait until the boot has ended, commands and all.")
@click.option(
    "--timeout", metavar="SECONDS", help="Give up --wait after this long (default never)."
)
@click.option("--strict", is_flag=True, help="Exit 1 for degraded too.")
@click.option("--all", "in_full", is_flag=True, help="List every warning, provider and command.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "prometheus"], case_sensitive=False),
    default="text",
    help="Print text (the default), JSON, or metrics for Prometheus.",
)
@options.root
@options.common
def status(wait: bool, timeout: str | None, strict: bool, in_full: bool, form: str) -> None:
    """Give the verdict: running, ok, degraded, failed or safe mode.

    Then come the problems, the warnings and each step. Exits 0 for ok, and for degraded, where
    something that was asked for is left out. Without root, it shows nothing private.
    """
    from ebc_cli import metrics, status, waiting

    if timeout is not None and not wait:
        raise BadUsage("--timeout goes with --wait")
    # Only the flag sets a limit, on either side of the subcommand. Its variable is the providers'.
    limit = click.get_current_context().meta.get("--timeout") if timeout is None else timeout
    unfinished = waiting.wait(None if limit is None else node.seconds(limit)) if wait else None
    try:
        found = status.collect(gave_up_on=unfinished)
    except Failure:
        if form == "prometheus":  # No metrics at all would raise no alert.
            output(metrics.as_prometheus(status.unreadable()))
        raise
    if form == "text":
        output(status.as_text(found, in_full))
    else:
        output(status.as_json(found) if form == "json" else metrics.as_prometheus(found))
    if found.problems or (strict and found.verdict == "degraded"):
        raise SystemExit(1)


@cli.command("report")
@options.root
@options.timeout("How long to keep trying")
@options.common
def send_report() -> None:
    """Send the status to provision.report.url now.

    A unit does this after each outcome. The report holds no text of the settings or of an error.
    """
    from ebc_cli import reporting

    reporting.send()


def _report_without_systemd() -> None:
    if state.exists(state.REPORT_DUE):
        from ebc_cli import reporting

        reporting.send_in_place_of_the_unit()


@cli.command()
@click.option("--output", "target", metavar="FILE", required=True, help="The tar.gz to write.")
@click.option(
    "--commands-log",
    is_flag=True,
    help="Also take the commands' output, in which a secret cannot always be recognised.",
)
@_provider_options
@options.common
def collect(target: str, commands_log: bool) -> None:
    """Pack what a bug report needs, with secrets hidden.

    That is the status, the settings, the providers, the versions and the journal.
    """
    from ebc_cli import bug_report

    bug_report.collect(_chosen(), target, commands_log)


@cli.command()
@_provider_options
@options.common
def boot() -> None:
    """Do a whole boot, first or later, without systemd.

    That is: gather, apply, give safe mode if that fails, show who can log in, and run the packages
    and commands. Exits as status would.
    """
    from ebc_cli.boot import boot

    click.get_current_context().call_on_close(_report_without_systemd)
    boot(_chosen())


@cli.command()
@_provider_options
@options.common
def rerun() -> None:
    """Gather and apply again, without a reboot.

    This takes changed user data, and ends safe mode. Commands that have run are not repeated. New
    ones start in the background; `status --wait` waits for them.
    """
    from ebc_cli.rerun import rerun

    click.get_current_context().call_on_close(_report_without_systemd)
    rerun(_chosen())


@cli.command()
@options.root
@options.common
def reset() -> None:
    """Make the next boot a first boot.

    Removes the markers, the settings and the reports, and names any cluster secrets left.
    """
    from ebc_cli import resetting

    for name in resetting.reset():
        output_changes(f"removed {name}")
    log.info("the next boot is a first boot")


@cli.command()
@click.option(
    "--remove-user",
    "users",
    metavar="NAME",
    multiple=True,
    help="Also remove this account, with its home and its sudo rules. May be repeated.",
)
@click.option(
    "--keep",
    metavar="PATH",
    multiple=True,
    help="This file or folder is meant to be in every clone. May be repeated.",
)
@click.option(
    "--keep-user",
    "kept_users",
    metavar="NAME",
    multiple=True,
    help="This user's keys, password and sudo are meant to be in every clone. May be repeated.",
)
@click.option("--dry-run", is_flag=True, help="List what would go and stay, and change nothing.")
@options.report_format
@options.root
@options.common
def seal(
    users: tuple[str, ...],
    keep: tuple[str, ...],
    kept_users: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
) -> None:
    """Make this disk fit to be an image.

    Does what reset does, and removes the SSH host keys, the machine id, the random seed, the
    network files, the logs, cloud-init's remains, and the user data with the logins and private
    files that it gave. Exits 1 if a login, a private key or a cluster's secret is left that the
    image's own layers do not give. Power off afterwards.
    """
    from ebc_cli.sealing.command import seal

    seal(users, keep, kept_users, dry_run, as_json)


@cli.command()
@options.common
def schema() -> None:
    """Print the JSON Schema of the settings that this suite acts on."""
    from ebc_core.schema.json_schema import json_schema

    output(report.as_json(json_schema()))
