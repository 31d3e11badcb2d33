"""What a first boot would do, as `early-boot-config plan` gets it."""

from msgspec import Struct


class PathState(Struct):
    kind: str
    mode: str  # In octal.
    user: str
    group: str
    size: int = 0
    target: str | None = None  # Of a link, symbolic or hard.
    text: str | None = None  # None for what is binary, too long, unreadable or not downloaded.


class PathChange(Struct):
    action: str
    path: str
    old: PathState | None
    new: PathState | None
    keys: list[list[str]]  # The settings that have a say in it.


class Step(Struct):
    """Anything but a change of a path."""

    action: str
    what: str
    detail: str = ""


class PhasePlan(Struct):
    name: str
    steps: list[Step]
    paths: list[PathChange]


class Login(Struct):
    name: str
    ssh_keys: int
    password: bool  # It works on the console.
    password_over_ssh: bool
    sudo_rules: list[str]
    can_use_sudo: bool
    summary: str


class Report(Struct):
    phases: list[PhasePlan]
    logins: list[Login]
    caveats: list[str]  # Why the logins may not be as listed.
