"""The flags that several of the commands take."""

from collections.abc import Callable

import click

from ebc_core.runtime import options


def common(command: Callable[..., None]) -> Callable[..., None]:
    """Taken before or after the subcommand."""
    timeout = options.timeout("How long to wait for a datastore, an address or a server")
    return options.root(timeout(options.common(command)))


token_file = click.option(
    "--token-file",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Read the cluster token here, or from stdin for -. The default is this node's token.",
)


def force(text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--force", is_flag=True, help=text)


dry_run = click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing.")
