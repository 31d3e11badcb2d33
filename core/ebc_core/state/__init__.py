"""What the commands store on a node. No other package names a stored path.

`table` lists the files, `store` reads and writes them, and `progress` says how far a boot has come.
"""

from ebc_core.state.recorder import recording as recording
from ebc_core.state.store import *  # noqa: F403
from ebc_core.state.table import *  # noqa: F403
from ebc_core.state.turns import out_of_turn as out_of_turn
from ebc_core.state.turns import publish as publish
from ebc_core.state.turns import publish_for_cloud_init as publish_for_cloud_init
from ebc_core.state.turns import report_an_outcome as report_an_outcome
from ebc_core.state.turns import turn as turn
