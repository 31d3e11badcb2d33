"""The kill tests, at every write and not only at a sample."""

from apply.test_files import test_a_kill_at_any_write_is_completed_by_the_next_run  # noqa: F401
from cluster.test_bootstrap import (  # noqa: F401
    rig,
    test_a_wipe_that_is_killed_is_finished_and_counted_once,
    test_after_a_kill_at_any_write_the_node_is_finished_or_wiped,
)
from cluster.test_scenarios import test_9_a_kill_at_any_write  # noqa: F401
