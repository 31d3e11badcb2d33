"""The executable."""

from ebc_core.runtime import entry
from ebc_publish.cli import cli


def main() -> None:
    entry.run(cli, tidies_up=True)
