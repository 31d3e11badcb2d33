"""The executable."""

import signal

from ebc_cluster.cli import cli
from ebc_core.runtime import entry


def main() -> None:
    # Unwind as for Ctrl-C, so that no command outlives us.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    entry.run(cli, tidies_up=True)


if __name__ == "__main__":
    main()
