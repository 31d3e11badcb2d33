"""Three to five servers under random faults and operators' commands, none with --force.

There are never two clusters, no step of ours costs the quorum or a member's data, all members
trust each other, and `health` exits 0 only on a server that works. In the end the cluster can be
mended.
"""

import pytest

from support.simulation.story import Story
from support.simulation.world import World

SEEDS = [
    pytest.param(seed, marks=pytest.mark.slow if seed < 2 else pytest.mark.long)
    for seed in range(60)
]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cluster_survives(tmp_path, seed):
    with World(tmp_path) as world:
        story = Story(world, seed)
        story.tell(steps=50)
        story.mend()
    print(dict(story.successes))
