"""A failure that is passed over shows in `status`, and does not hold back the later phases."""

from ebc_apply.job import Action, Job
from ebc_apply.steps import runner, user_commands
from ebc_core.state.phases import EARLY


def apply(job: Job) -> list[Action]:
    return runner.run(job, EARLY, user_commands.from_settings(job, EARLY))[0]
