"""`settings.platform`: the facts about this machine, for logins, templates and platform.env.

The owner cannot correct what a platform says, so an unusable fact is left out, and is no error.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, dotted, lookup

_SINGLE = (
    *("name", "instance-id", "hostname", "region", "zone", "instance-type"),
    *("private-ipv4", "public-ipv4", "ipv6"),
)
_PLACEHOLDER = r"\{platform\.(tags\.[^{}\n]+|[\w.-]+)\}"
# systemd drops a whole environment file for one of Unicode's noncharacters.
_NOT_A_LINE = "[\0-\x08\n-\x1f\x7f\ufdd0-\ufdef\ufffe\uffff]"


class Facts(NamedTuple):
    values: dict[str, str]  # By the name in a template, such as "region" or "tags.role".
    ssh_keys: list[str]
    users: dict[str, list[str]]  # The keys of each account that the platform names.
    admin: str | None = None  # The one of those accounts that is to be the default user.
    password_hash: str | None = None  # That account's, or else the default user's.
    expire_password: bool = False
    password_login: bool = False  # Whether sshd is to accept passwords.
    keep_password: bool = False  # Whether the platform gave one that only /etc/shadow still has.


def read(platform: Any) -> Facts:
    """The usable facts in the value of `settings.platform`."""
    table = _table(platform)
    given = {name: table.get(name) for name in _SINGLE}
    given |= {f"tags.{name}": value for name, value in _table(table.get("tags")).items()}
    values = {name: str(value) for name, value in given.items() if _is_line(value)}
    users = _table(table.get("users")).items()
    named = {name: _keys(keys) for name, keys in users if isinstance(keys, list)}
    admin, hashed = table.get("admin"), table.get("password-hash")
    return Facts(
        values,
        _keys(table.get("ssh-keys")),
        named,
        admin if isinstance(admin, str) and admin in named else None,
        hashed if isinstance(hashed, str) and re.fullmatch(r"\$[\w$./=,]+", hashed) else None,
        table.get("expire-password") is True,
        table.get("password-login") is True,
        table.get("keep-password") is True,
    )


def _table(value: Any) -> Table:
    return value if isinstance(value, dict) else {}


def _is_line(value: Any) -> bool:
    if not isinstance(value, str):
        return type(value) is int
    return value.isprintable() or not re.search(_NOT_A_LINE, value)


def _keys(value: Any) -> list[str]:
    keys = (key.strip() for key in value if isinstance(key, str)) if isinstance(value, list) else ()
    return [key for key in keys if key and _is_line(key)]


def unused_keys_hint(settings: Table) -> str | None:
    """What to tell the owner of a machine whose platform keys no setting installs."""
    facts = read(settings.get("platform"))
    if (
        not (facts.ssh_keys or any(facts.users.values()))
        or lookup(settings, "provision", "default-user", "enabled")
        or lookup(settings, "provision", "ssh", "root-keys") == "allow"
    ):
        return None
    return (
        "the platform's SSH keys are not installed; to install them, set "
        "settings.provision.default-user.enabled = true, as early-boot-config-cloud does"
    )


def environment_file(facts: Facts) -> str:
    """Text that systemd's `EnvironmentFile=` and a shell's `.` read alike."""
    lines: dict[str, str] = {}
    for name, value in facts.values.items():
        variable = "PLATFORM_" + re.sub(r"(?a)\W", "_", name.replace("tags.", "tag.", 1)).upper()
        if re.search(r"[^\w.:/@+-]", value):
            value = '"' + re.sub(r'["\\$`]', r"\\\g<0>", value) + '"'
        if variable in lines:
            tag = dotted(("platform", *name.split(".", 1)))
            log.warn(f"{tag} is not in platform.env, since another tag is {variable} too")
        lines.setdefault(variable, f"{variable}={value}\n")
    return "".join(lines.values())


def check_template(text: str) -> None:
    """Refuse a name that no platform gives. This needs no facts."""
    for name in re.findall(_PLACEHOLDER, text):
        if name not in _SINGLE and not name.startswith("tags."):
            known = _listed([*_SINGLE, "tags.NAME"])
            raise Failure(f"{{platform.{name}}} is not a fact; the facts are {known}")


def render(template: str, facts: Facts) -> str:
    """Fill the facts into a template. A fact's own text is never searched for more names."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in facts.values:
            known = _listed(facts.values) or "none"
            raise Failure(f"{found[0]} is not known on this machine; its facts are: {known}")
        if node.takes_only_signed():
            from ebc_core.settings import plain_facts  # Most images have no allowed signers.

            if not plain_facts.is_plain(facts.values[found[1]]):
                raise Failure(f"{found[0]} {plain_facts.REFUSAL}")
        return facts.values[found[1]]

    return re.sub(_PLACEHOLDER, value, template)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"platform.{name}" for name in names)
