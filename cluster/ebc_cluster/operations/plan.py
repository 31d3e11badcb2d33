"""An operation's steps: logged as they are taken or, in a dry run, only printed."""

from ebc_cluster.host.member import Member, load_server
from ebc_cluster.sync.servers import Servers
from ebc_core.runtime import log
from ebc_core.runtime.entry import output, output_changes


def load(dry_run: bool) -> Member:
    """This server. `step` knows from it whether this is a dry run."""
    member = load_server()
    member.read_only = dry_run
    return member


def step(member: Member, action: str) -> bool:
    """Announce a step, and say whether to take it."""
    if member.read_only:
        output(f"would {action}")
    else:
        log.info(action)
    return not member.read_only


def show_servers(servers: Servers) -> None:
    """List the servers, since only the operator can tell that one is missing."""
    output_changes(f"known servers: {', '.join(sorted(servers)) or 'none'}")
