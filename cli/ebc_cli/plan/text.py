"""The plan for a terminal."""

from ebc_apply.plan_report import Login
from ebc_cli.plan.document import Entry, Plan
from ebc_core.runtime import log, report

_WIDEST_ALIGNED = 56


def render(plan: Plan, after_failure: list[Login] | None) -> str:
    rows = [(each["name"], each["desc"] * (each["desc"] != each["name"])) for each in plan.layers]
    blocks = [f"Layers, of which later ones win:\n{report.columns(rows, '  ')}"] if rows else []
    blocks += [_section(name, entries) for name, entries in plan.sections.items()]
    total = f"{report.count(plan.changes, 'change')}." if plan.changes else "No changes."
    blocks.append("\n".join([total, *plan.notes]))
    return log.printable("\n\n".join([*blocks, _in_safe_mode(after_failure), _verdict(plan)]))


def _section(name: str, entries: list[Entry]) -> str:
    actions = max(len(entry.action) for entry in entries)
    width = max((len(e.what) for e in entries if len(e.what) <= _WIDEST_ALIGNED), default=0)
    lines = [f"{name.capitalize()}:"]
    for entry in entries:
        row = (entry.action.ljust(actions), entry.what.ljust(width), entry.detail)
        lines += [report.columns([row], "  "), *(f"      {line}" for line in entry.lines)]
    return "\n".join(lines)


def _in_safe_mode(logins: list[Login] | None) -> str:
    if logins is None:
        return "After a failure, no login is added: safe mode is off."
    if not logins:
        return "After a failure, NOBODY could log in: safe mode takes only public keys."
    return "\n".join(["After a failure, safe mode lets in:", *(f"  {x.summary}" for x in logins)])


def _verdict(plan: Plan) -> str:
    if not plan.logins:
        return "\n".join(
            [
                *plan.caveats,
                "NOBODY CAN LOG IN: no account has a working key or password.",
            ]
        )
    lines = [*plan.caveats, "Who can log in:", *(f"  {each.summary}" for each in plan.logins)]
    if not any(each.ssh_keys or each.password_over_ssh for each in plan.logins):
        lines.append("Nobody can log in over SSH.")
    if not any(each.can_use_sudo or each.name == "root" for each in plan.logins):
        lines.append("None of them can use sudo.")
    return "\n".join(lines)
