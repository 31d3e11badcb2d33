"""The command line. A command imports its module only once it has work to do: four units run this
at every boot, and loading the PKI code would nearly double the time that an idle one takes.
The package build also imports this module for the man page, with no library but click.
"""

from contextlib import nullcontext, suppress
from typing import Any

import click

from ebc_cluster.cli import etcd, flags, operations
from ebc_core import state
from ebc_core.runtime import log, options, report, systemd
from ebc_core.runtime.entry import output, output_secret
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_core.settings.tree import suggestion


def _token(path: str | None) -> str:
    from ebc_cluster.host import tokens
    from ebc_cluster.host.member import load

    if path is not None:
        token = tokens.read(path)
    elif (found := load()) and found.is_server:
        token = found.token
    else:
        raise BadUsage("this machine has no cluster token; give --token-file")
    tokens.warn_if_example(token)
    return token


def _print_steps(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        output(report.as_json(result))
    elif not result["steps"]:
        log.info("nothing to do")
    elif result["dry_run"]:
        output(report.columns([list(step.values()) for step in result["steps"]]))


@click.group("ebc-cluster")
@flags.common
def cli() -> None:
    """Keep a cluster's CAs in step and its certificates fresh, and init or join it.

    Acts on settings.cluster, as early-boot-config delivered it.
    """


@cli.command()
@flags.dry_run
@click.option("--push", is_flag=True, help="This server's files win, even a changed key.")
@click.option("--pull", is_flag=True, help="The datastore's files win, even another cluster's.")
@click.option("--spare-yellow", is_flag=True, hidden=True)
@click.option("--mark-change", is_flag=True, hidden=True)
@options.report_format
@flags.common
def reconcile(
    dry_run: bool, push: bool, pull: bool, spare_yellow: bool, mark_change: bool, as_json: bool
) -> None:
    """Bring disk and datastore into step, then renew what is due."""
    from ebc_cluster.host.member import load_active

    if push and pull:
        raise BadUsage("give --push or --pull, not both")
    if member := load_active():
        from ebc_cluster.host import failures
        from ebc_cluster.reconcile import Request, reconcile

        marker = state.CLUSTER_CHANGED if mark_change else None
        request = Request(
            dry_run, "push" if push else "pull" if pull else None, spare_yellow, marker
        )
        with nullcontext() if dry_run or push or pull else failures.noting("reconcile"):
            result = reconcile(member, request)
        _print_steps(result, as_json)
    elif as_json:
        idle: dict[str, Any] = {"datastore": None, "steps": [], "changed": False, "next_red": None}
        output(report.as_json({"dry_run": dry_run} | idle))


@cli.group()
@flags.common
def certs() -> None:
    """List or renew certificates, or give a CA a new key."""


@certs.command("list")
@options.report_format
@flags.common
def list_certs(as_json: bool) -> None:
    """Show each certificate's issuer, expiry and zone."""
    from ebc_cluster.host.member import load_server
    from ebc_cluster.pki import listing

    rows = listing.collect(load_server())
    output(report.as_json(rows) if as_json else listing.as_text(rows))


@certs.command()
@click.argument("names", nargs=-1)
@flags.dry_run
@options.report_format
@flags.common
def rotate(names: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Renew certificates now.

    The default is every leaf and kubeconfig. A CA that you name keeps its key, and all that it
    signed is renewed too.
    """
    from ebc_cluster.host.member import load_server
    from ebc_cluster.reconcile import Request, reconcile

    member = load_server()
    own = [*member.profile.leaves, *member.profile.kubeconfigs]
    known = [*member.profile.cas, *own]
    chosen = [name if name in known else name.removesuffix(".crt") for name in names] or own
    for name in chosen:
        if name not in known:
            raise BadUsage(f"there is no certificate {name}; {suggestion(name, known, 'names')}")
    if not chosen:
        raise Failure("this profile has no leaves; name the CAs to renew")
    _print_steps(reconcile(member, Request(dry_run, rotate=frozenset(chosen))), as_json)
    if not dry_run:
        log.info("restart the services that use them, with `ebc-cluster restart`")


@cli.command()
@flags.common
def watch() -> None:
    """Renew and restart on a new address, clock jump or expiry."""
    from ebc_cluster.host.member import load_active
    from ebc_cluster.watch import watcher

    if member := load_active():
        with suppress(KeyboardInterrupt):
            watcher.Watcher(member).run()
    else:
        systemd.Notifier().ready()


@cli.command()
@flags.force("Wipe, though the cluster's etcd may count on this server's member.")
@flags.dry_run
@flags.common
def prepare(force: bool, dry_run: bool) -> None:
    """Mount the state, and wipe it if bootstrap has failed."""
    from ebc_cluster.host.member import load_or_idle

    if member := load_or_idle():
        from ebc_cluster.bootstrap import prepare, preview

        (preview.prepare if dry_run else prepare.prepare)(member, force)


@cli.command()
@click.option(
    "--retry", is_flag=True, help="After a failure, clean up and try again, with no wipe."
)
@flags.force("Init though the endpoint answers, and clean up though etcd may count on this server.")
@flags.dry_run
@flags.common
def bootstrap(retry: bool, force: bool, dry_run: bool) -> None:
    """Init the cluster or join it, once."""
    from ebc_cluster.host.member import load_active

    if member := load_active():
        from ebc_cluster.bootstrap import attempt, preview
        from ebc_cluster.host import failures

        with nullcontext() if dry_run else failures.noting("bootstrap"):
            (preview.bootstrap if dry_run else attempt.bootstrap)(member, retry, force)


@cli.command()
@click.argument("server", metavar="HOST:PORT")
@flags.token_file
@flags.common
def init(server: str, token_file: str | None) -> None:
    """Tell a waiting server to init the cluster."""
    from ebc_cluster.bootstrap import caller

    output(log.printable(caller.call(server, _token(token_file))))


@cli.command()
@options.report_format
@flags.common
def status(as_json: bool) -> None:
    """Show this node's phase and its last failures. Exits 1 if it has failed or does not work."""
    from ebc_cluster.host.member import load_or_idle
    from ebc_cluster.status import as_text, collect

    found = collect(member := load_or_idle())
    if as_json or member or found["problems"]:
        output(report.as_json(found) if as_json else as_text(found))
    if found["phase"] in ("failed", "interrupted") or found["problems"]:
        raise SystemExit(1)


@cli.command()
@click.option("--join", is_flag=True, help="Print what {join-token} stands for, for the workers.")
@flags.token_file
@flags.common
def token(join: bool, token_file: str | None) -> None:
    """Print a new cluster token."""
    from ebc_cluster.host import tokens

    if token_file and not join:
        raise BadUsage("--token-file goes with --join")
    output_secret(tokens.join_token(_token(token_file)) if join else tokens.generate())


certs.add_command(operations.rekey)
cli.add_command(etcd.etcd)
for command in operations.COMMANDS:
    cli.add_command(command)
