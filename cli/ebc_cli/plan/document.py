"""The plan as it is shown: in sections, with diffs, and without secrets."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ebc_apply.plan_report import Login, PathChange, PathState, Report, Step
from ebc_cli import masking
from ebc_cli.plan import diffs, layers
from ebc_core.runtime import report
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, lookup

# In the order of a boot.
_SECTIONS = (
    *("network", "early commands", "disks", "accounts", "paths", "units"),
    *("packages", "deferred paths", "commands"),
)
_PACKAGE_ACTIONS = ("configure", "add", "update", "upgrade", "install")


class Entry(Struct, omit_defaults=True):
    action: str
    what: str
    detail: str = ""
    old: PathState | None = None
    new: PathState | None = None
    lines: list[str] = []


class Plan(Struct):
    layers: list[dict[str, str]]
    sections: dict[str, list[Entry]]
    changes: int
    notes: list[str]
    logins: list[Login]
    caveats: list[str]


def build(found: Sequence[Layer], settings: Table, answer: Report, reveal: bool) -> Plan:
    sections: dict[str, list[Entry]] = {name: [] for name in _SECTIONS}
    for phase in answer.phases:
        for step in phase.steps:
            sections[_section(phase.name, step)].append(_step(step, settings, reveal))
        name = {"files": "paths", "commands": "deferred paths"}.get(phase.name, phase.name)
        for change in phase.paths:
            sections[name].append(_path(change, reveal))
    changes = sum(map(len, sections.values()))  # A unit's changes are among the paths.
    paths = [change for phase in answer.phases for change in phase.paths]
    sections["units"] = _units(paths, settings)
    caveats = list(answer.caveats)
    if any(layers.EXAMPLE_KEY in (change.new.text or "") for change in paths if change.new):
        caveats.insert(0, "example-platform-key counts only if the machine is launched with a key.")
    for name in ("ssh.service", "sshd.service"):
        unit = lookup(settings, "provision", "units", name) or {}
        if unit.get("mask") or unit.get("enabled") is False:
            caveats.append(f"The settings turn {name} off, so SSH may not answer at all.")
    return Plan(
        [{"name": layer.name, "desc": layer.desc} for layer in found],
        {name: entries for name, entries in sections.items() if entries},
        changes,
        _notes(settings),
        answer.logins,
        caveats,
    )


def _section(phase: str, step: Step) -> str:
    if phase == "commands" and step.action in _PACKAGE_ACTIONS:
        return "packages"
    if phase == "commands" and step.action == "create":  # A file whose owner is yet to come.
        return "deferred paths"
    return {"early": "early commands", "files": "accounts"}.get(phase, phase)


def _step(step: Step, settings: Table, reveal: bool) -> Entry:
    command = lookup(settings, "provision", "commands", step.what.removeprefix("command "))
    if step.action != "run" or not command:
        return Entry(step.action, step.what, step.detail)
    run, script = command.get("run"), command.get("script")
    detail = "at every boot" if command.get("every-boot") else ""
    if isinstance(script, dict):
        lines = [script["source"] if reveal else masking.masked((), script["source"])]
    elif reveal:
        import shlex

        lines = (shlex.join(run) if run else script).splitlines()
    elif run:  # Nothing tells a password from any other argument.
        program = masking.masked_line(run[0]) if len(run[0].split()) == 1 else "<hidden>"
        lines = [
            f"{program} <{report.count(len(run) - 1, 'argument')} hidden>" if run[1:] else program
        ]
    else:
        lines = [f"<a script of {report.count(len(script.splitlines()), 'line')}, hidden>"]
    return Entry(step.action, step.what, detail, lines=lines)


def _path(change: PathChange, reveal: bool) -> Entry:
    old, new = (each and replace(each, text=None) for each in (change.old, change.new))
    before, after = (_brief(each) if each else "" for each in (old, new))
    detail = f"{after} (was {before})" if before and after and before != after else after or before
    return Entry(change.action, change.path, detail, old, new, diffs.of(change, reveal))


def _brief(state: PathState) -> str:
    if state.target:
        return f"{state.kind} to {state.target}"
    return f"{state.kind} {state.mode} {state.user}:{state.group}"


def _units(changes: Sequence[PathChange], settings: Table) -> list[Entry]:
    """Return what the changes of the paths mean for each unit."""
    found: dict[tuple[str, str], None] = {}
    for change in changes:
        for key in (key for key in change.keys if key[:2] == ["provision", "files"]):
            if not (change.new and change.new.kind == "directory"):
                restarts = lookup(settings, *key[:3], "restarts") or ()
                found |= {(name, "restart"): None for name in restarts}
        keys = [key[2:] for key in change.keys if key[:2] == ["provision", "units"]]
        if not keys or (change.new and change.new.kind == "directory"):
            continue
        name, field = keys[0][:2]
        unit = lookup(settings, "provision", "units", name) or {}
        if field == "enabled":
            for name, *_ in keys:
                wish = lookup(settings, "provision", "units", name, "enabled")
                # A unit that no setting names is enabled for the clock or the network.
                if wish is not None or not change.path.endswith(".preset"):
                    found[name, "disable" if wish is False else "enable"] = None
        elif field == "dropins":
            found[name, "amend"] = None
        else:
            found[name, "mask" if unit.get("mask") else "write" if change.new else "unmask"] = None
    in_order = sorted(found, key=lambda each: each[0])
    return [Entry(verb, name, "if it runs" * (verb == "restart")) for name, verb in in_order]


def _notes(settings: Table) -> list[str]:
    notes = []
    if lookup(settings, "provision", "network", "fallback"):
        notes.append(
            "Unless the image configures a link, or the settings give DHCP or a default route, "
            "the boot starts DHCP on one link that nothing else configures."
        )
    if "cluster" in settings:
        notes.append("settings.cluster is left to ebc-cluster, and is not in this plan.")
    return notes
