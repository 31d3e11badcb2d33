"""The report that each step of a boot stores: the gather, and each phase of ebc-apply."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_Seconds = Annotated[float, Meta(ge=0, le=1e12)]


class StepRecord(Struct):
    """One command, or one of our own steps such as the packages. It never holds their text."""

    name: str
    outcome: Literal["ok", "failed", "cut off", "started", "listed", "passed over"]
    exit_code: int | None = None
    error: str | None = None
    seconds: float | None = None

    def problem(self) -> str | None:
        if self.outcome == "cut off":
            return f"{self.name} was cut off by a kill or a reboot"
        return f"{self.name} failed: {self.error}" if self.outcome == "failed" else None


class ProviderReport(Struct):
    name: str
    outcome: str
    seconds: _Seconds
    desc: str | None
    error: str | None
    skipped: str | None = None

    def detail(self) -> str:
        return f"not started: {self.skipped}" if self.skipped else self.error or self.desc or ""


class Report(Struct, omit_defaults=True):
    """`store.recording` writes this."""

    outcome: Literal["ok", "failed", "unfinished"]
    started: str
    seconds: _Seconds
    error: str | None
    providers: list[ProviderReport] | None = None  # Only the gather has these.
    steps: list[StepRecord] = []  # Only the phases that run commands have these two.
    boot: str = ""
    warnings: list[str] = []
