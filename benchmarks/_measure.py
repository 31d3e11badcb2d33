"""Timing and weighing whole commands."""

import resource
import statistics
import sys
import time
import venv
from typing import NamedTuple

from support.node import REPOSITORY
from system.rig import commands

# A child starts with its parent's peak memory on its account, so a tiny parent does the weighing.
WEIGH = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Result(NamedTuple):
    name: str
    value: float
    unit: str
    limit: float | None = None
    detail: str = ""

    @property
    def met(self):
        return self.limit is None or self.value <= self.limit

    def __str__(self):
        verdict = "" if self.limit is None else f"{'<=' if self.met else 'MISSES'} {self.limit:g}"
        return f"{self.name:<50}{self.value:>8.3g} {self.unit:<3}{verdict:<13}{self.detail}"


def as_installed(scratch):
    """Install the suite as a user has it, and return that Python.

    Among the developer's libraries, msgspec finds more to import.
    """
    venv.create(scratch / "venv", symlinks=True)
    python = scratch / "venv/bin/python"
    commands.run(sys.executable, "-m", "pip", "--python", python, "install", REPOSITORY)
    return python


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def medians(*jobs, rounds=15, before=lambda: None):
    """Each job's median time. They take turns, so that noise hits all alike; round one warms up."""
    times = [[(before(), seconds(job))[1] for job in jobs] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def beside_a_peer(name, ours, theirs, floor, limit, rounds=15, before=lambda: None):
    """Time our job, the peer's, and the floor, which only imports the libraries that ours needs."""

    def clocks(job):
        before()
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return seconds(job), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used

    times = [[clocks(job) for job in (ours, theirs, floor)] for _ in range(rounds + 1)]
    return ratios(name, times[1:], limit)


def ratios(name, rounds, limit):
    """Each round has the wall and the processor time of our job, the peer's, and the floor."""
    wall, processor = (
        [statistics.median(each[job][clock] for each in rounds) for job in range(3)]
        for clock in (0, 1)
    )
    yield ratio(name, wall[0], wall[1], limit)
    yield ratio("  processor time", processor[0], processor[1])
    yield ratio("  the floor: interpreters and libraries", wall[2], wall[1])
    yield ratio("  the floor's processor time", processor[2], processor[1])


def ratio(name, ours, theirs, limit=None):
    return Result(name, ours / theirs, "x", limit, f"{ours * 1e3:.0f} ms / {theirs * 1e3:.0f} ms")


def megabytes(node, *command, code=0):
    """The peak resident memory of the command's largest process."""
    return int(node.run(sys.executable, "-SIc", WEIGH, *command, code=code).stdout) * 1024 / 1e6
