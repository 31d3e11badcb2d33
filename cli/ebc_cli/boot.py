"""`boot`: what the units do at one boot, in their order and with their code."""

from contextlib import suppress
from functools import partial

from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure
from ebc_core.state import consumers
from ebc_core.state.progress import progress
from ebc_orchestrator import partner
from ebc_orchestrator.discover import Choice
from ebc_orchestrator.later_boot import gather_at_a_boot


def boot(choice: Choice) -> None:
    if "early-boot-config=off" in node.kernel_arguments():
        log.info("nothing to do: the kernel command line has early-boot-config=off")
    elif consumers.is_installed("apply"):
        _gather_and_apply(choice)
    elif not state.exists(state.GATHERED):
        with state.turn(), partner.of_a_child(choice, gather_at_a_boot, offline=False):
            pass
    if problems := progress().problems():
        raise Failure("\n".join(problems))


def _gather_and_apply(choice: Choice) -> None:
    from ebc_apply import summary  # An image may go without that package.
    from ebc_apply.boot import Boot

    steps, has_gathered = Boot(choice), not state.exists(state.GATHERED)
    is_in_order = steps.open_logins(partial(partner.of_a_child, choice, gather_at_a_boot, True))
    if steps.is_first:
        output(summary.logins())
    if is_in_order:
        if "cluster" in (progress().settings or {}) and not state.exists(state.CLUSTER_CLONED):
            with suppress(Failure):  # It has said why, and the units go on too.
                steps.run_cluster("reconcile")
        steps.run_commands()
    if has_gathered or steps.has_worked:
        output(summary.verdict())
