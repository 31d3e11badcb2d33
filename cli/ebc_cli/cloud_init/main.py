"""The executable. The package -cloud links it as `cloud-init` and as `cloud-id`."""

import os
import sys

from ebc_cli.cloud_init.cli import cli, cloud_id
from ebc_core.runtime import entry


def main() -> None:
    entry.run(cloud_id if os.path.basename(sys.argv[0]) == "cloud-id" else cli)
