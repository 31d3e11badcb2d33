"""Recording that cloud-init has wiped the disks, while its own record of that is still there."""

from ebc_apply.disks import planner, probing
from ebc_apply.disks.model import Memory
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure, describe_error


def record() -> None:
    """Count the disks as wiped once, so that removing /var/lib/cloud cannot cost their data."""
    if not (node.is_live() and probing.has_cloud_init_set_up_disks()):
        return
    try:
        with state.turn():
            memory = state.read_struct(state.DISKS, Memory) or Memory()
            if not memory.wiped:  # A disk that has come since was not cloud-init's.
                planner.spend_cloud_inits_wipes(probing.machine({}), memory)
                state.write_struct(state.DISKS, memory)
    except (Failure, OSError) as error:
        log.warn(f"keep /var/lib/cloud, or a disk may be wiped again: {describe_error(error)}")
