"""The commands that an operator runs on a cluster that exists."""

import re
from typing import TYPE_CHECKING

import click

from ebc_cluster.cli import flags
from ebc_core.runtime import options, report
from ebc_core.runtime.entry import output, output_secret
from ebc_core.runtime.errors import BadUsage

if TYPE_CHECKING:
    from ebc_cluster.sync.record import Stage

_FILE = click.Path(dir_okay=False, allow_dash=True)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_TTL = 365 * _UNITS["d"]


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option(
    "--stage",
    required=True,
    type=click.Choice(["trust", "sign", "drop"]),
    help="In turn: everyone trusts both keys, the new one signs, the old one is dropped.",
)
@flags.force("Go on, though some nodes are behind, or pods still need the old key.")
@flags.dry_run
@flags.common
def rekey(names: tuple[str, ...], stage: "Stage", force: bool, dry_run: bool) -> None:
    """Give a CA, or the service-account key, a new key.

    A stage is refused until every node has taken up the one before.
    """
    from ebc_cluster.operations import rekey

    rekey.run(names, stage, force, dry_run)


@click.command("rotate-token")
@click.option(
    "--new-token-file", required=True, type=_FILE, help="Read the new token here, or stdin for -."
)
@flags.token_file
@flags.dry_run
@flags.common
def rotate_token(new_token_file: str, token_file: str | None, dry_run: bool) -> None:
    """Encrypt the records under a new token. The join token changes too."""
    from ebc_cluster.operations import rotate_token

    rotate_token.run(new_token_file, token_file, dry_run)


class _RunsACommand(click.Command):
    """Takes a command only after `--`, or `restart etcd` would run the program etcd."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        after_dashes = tuple(args[args.index("--") + 1 :] if "--" in args else ())
        rest = super().parse_args(ctx, args)
        if not ctx.resilient_parsing and ctx.params["command"] != after_dashes:
            raise BadUsage("restart takes no service's name; a command to run goes after --")
        return rest


@click.command(cls=_RunsACommand)
@click.option("--now", is_flag=True, help="Do not wait for the other servers, or the datastore.")
@click.option("--done", is_flag=True, help="Only note that you have restarted the services.")
@flags.force("Restart, though the roll has stopped or the quorum would be lost.")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--until-stdin-closes", is_flag=True, hidden=True)
@flags.dry_run
@flags.common
def restart(
    now: bool,
    done: bool,
    force: bool,
    command: tuple[str, ...],
    until_stdin_closes: bool,
    dry_run: bool,
) -> None:
    """Restart the services, once the others can spare this server.

    A COMMAND, such as `kubeadm upgrade node`, is run in place of the restart, with its output in
    /var/lib/early-boot-config/cluster/logs/restart.log.
    """
    from ebc_cluster.operations import restart

    if done and command:
        raise BadUsage("give --done or a command, not both")
    if until_stdin_closes:
        restart.stop_when_stdin_closes()
    restart.run(restart.Options(now, force, done, dry_run, command))


@click.command()
@flags.force("Go on, though this server shows no sign of a working cluster, or was removed.")
@flags.dry_run
@flags.common
def adopt(force: bool, dry_run: bool) -> None:
    """Take over this server's existing cluster. None of its files is changed."""
    from ebc_cluster.operations import membership

    membership.adopt(force, dry_run)


@click.command()
@flags.force("Leave, though the cluster needs this server, or a step fails.")
@flags.dry_run
@flags.common
def leave(force: bool, dry_run: bool) -> None:
    """Retire this server, and erase its keys."""
    from ebc_cluster.operations import membership

    membership.leave(force, dry_run)


@click.command()
@click.argument("name")
@flags.force("Go on, though it is alive or unknown, or a step fails.")
@flags.dry_run
@flags.common
def remove(name: str, force: bool, dry_run: bool) -> None:
    """Forget a dead server, so that another can take its place."""
    from ebc_cluster.operations import membership

    membership.remove(name, force, dry_run)


@click.command()
@flags.force("Go on, though the endpoint answers or servers are listed.")
@flags.dry_run
@flags.common
def forget(force: bool, dry_run: bool) -> None:
    """Give up the cluster and its servers, for a rebuild. The CAs stay."""
    from ebc_cluster.operations import membership

    membership.forget(force, dry_run)


@click.command()
@options.report_format
@flags.common
def servers(as_json: bool) -> None:
    """List the servers. Each has its release, last contact, etcd member and readiness."""
    from ebc_cluster.operations import server_list

    rows = server_list.collect()
    output(report.as_json(rows) if as_json else server_list.as_text(rows))


@click.command()
@click.argument("file", type=_FILE)
@flags.common
def export(file: str) -> None:
    """Back up the records to FILE, or stdout for -. They are encrypted with the token."""
    from ebc_cluster.operations import backup

    backup.export(file)


@click.command("import")
@click.argument("file", type=_FILE)
@flags.force("Go on, though the file or the datastore has another cluster's keys, or later ones.")
@flags.token_file
@flags.dry_run
@flags.common
def import_(file: str, force: bool, token_file: str | None, dry_run: bool) -> None:
    """Put what `export` wrote into this server's datastore.

    For a file from before a change of token, give the old token with --token-file.
    """
    from ebc_cluster.operations import backup

    backup.restore(file, token_file, force, dry_run)


@click.command()
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "prometheus"], case_sensitive=False),
    default="text",
    help="Print the report as text (default), JSON, or Prometheus metrics.",
)
@flags.common
def health(style: str) -> None:
    """Check the services, the certificates and the datastore. Exits 1 on a problem."""
    from ebc_cluster.operations import health

    found = health.collect()
    styles = {"text": health.as_text, "json": report.as_json, "prometheus": health.as_metrics}
    output(styles[style](found))
    if found["problems"]:
        raise SystemExit(1)


@click.command()
@click.option("--user", required=True, metavar="NAME", help="The user's name in Kubernetes.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="A group. May be repeated.")
@click.option("--ttl", default="8h", help="How long it is valid, as in 30m, 7d or 8h (default).")
@flags.force("Go on, though this server's CAs may be out of date.")
@flags.common
def kubeconfig(user: str, groups: tuple[str, ...], ttl: str, force: bool) -> None:
    """Print a short-lived kubeconfig."""
    from ebc_cluster.operations import login

    if not all(name.isprintable() and 0 < len(name.encode()) <= 64 for name in (user, *groups)):
        raise BadUsage("--user and --group take 1 to 64 bytes of text on one line")
    output_secret(login.kubeconfig(user, groups, _seconds(ttl), force).decode().rstrip())


def _seconds(ttl: str) -> float:
    part = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd])"
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, ttl))
    if re.sub(part, "", ttl) or not 1 <= seconds <= _LONGEST_TTL:
        raise BadUsage("--ttl takes a time with its unit, such as 30m, 8h or 7d, from 1s to 365d")
    return seconds


COMMANDS = (
    *(rotate_token, restart, adopt, leave, remove, forget),
    *(servers, export, import_, health, kubeconfig),
)
