"""The commands for Kubernetes's own etcd."""

import click

from ebc_cluster.cli import flags


@click.group()
@flags.common
def etcd() -> None:
    """Back up or restore Kubernetes's etcd, with the keys."""


@etcd.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True))
@flags.common
def snapshot(file: str | None) -> None:
    """Write etcd's data and the keys to FILE, or stdout for -. The token encrypts them.

    Without FILE, it goes to the folder of cluster.snapshots, and old ones there are removed.
    """
    from ebc_cluster.operations import snapshot

    snapshot.run(file)


@etcd.command()
@click.argument("file", type=click.Path(dir_okay=False))
@flags.force("Go on, though the cluster still works, or the snapshot is another cluster's.")
@flags.token_file
@flags.dry_run
@flags.common
def restore(file: str, force: bool, token_file: str | None, dry_run: bool) -> None:
    """Start the cluster again on this server, from a snapshot. The others then join it.

    For a file from before a change of token, give the old token with --token-file.
    """
    from ebc_cluster.operations import restore

    restore.run(file, token_file, force, dry_run)
