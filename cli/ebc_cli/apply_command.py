"""Finding ebc-apply. It is a package of its own, which the orchestrator runs and never imports."""

import os
import sys

from ebc_core.runtime import tools
from ebc_core.runtime.errors import Failure


def find() -> str:
    """The one that was installed with this command, or else the one on PATH."""
    beside = f"{os.path.dirname(os.path.realpath(sys.argv[0]))}/ebc-apply"
    if found := beside if os.access(beside, os.X_OK) else tools.find("ebc-apply"):
        return found
    raise Failure("ebc-apply is not installed; install the package early-boot-config-apply")
