"""The status in Prometheus's text format. No label holds a text of the settings or of an error."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import get_args

from ebc_cli.status import Status
from ebc_core import __version__
from ebc_core.state.progress import GATHER, Verdict

_Sample = tuple[Mapping[str, str], float]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def as_prometheus(status: Status) -> str:
    runs = ({GATHER: status.gather} if status.gather else {}) | status.phases
    steps = [({"step": name}, run) for name, run in runs.items()]
    starts: list[_Sample] = []
    for labels, run in steps:
        with suppress(ValueError):
            starts.append((labels, int(datetime.fromisoformat(run.started).timestamp())))
    gauges: dict[tuple[str, str], list[_Sample]] = {
        ("info", "The release, and the instance."): [
            ({"version": __version__, "instance_id": status.instance_id or ""}, 1)
        ],
        ("verdict", "1 for the present verdict, and 0 for each other."): [
            ({"verdict": each}, each == status.verdict) for each in get_args(Verdict)
        ],
        ("problems", "Reasons why the latest settings are not in force."): [
            ({}, len(status.problems))
        ],
        ("step_success", "Whether the latest run of a step has succeeded."): [
            (labels, run.outcome == "ok") for labels, run in steps
        ],
        ("step_duration_seconds", "How long that run took."): [
            (labels, run.seconds) for labels, run in steps
        ],
        ("step_start_time_seconds", "When that run began, since 1970."): starts,
    }
    return "\n".join(line for key, samples in gauges.items() for line in _gauge(*key, samples))


def _gauge(name: str, meaning: str, samples: Iterable[_Sample]) -> Iterator[str]:
    name = f"early_boot_config_{name}"
    yield f"# HELP {name} {meaning}"
    yield f"# TYPE {name} gauge"
    for labels, value in samples:
        pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
        yield f"{name}{{{pairs}}} {+value}" if pairs else f"{name} {+value}"
