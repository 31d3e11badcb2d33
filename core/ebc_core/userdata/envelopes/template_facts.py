"""The variables of a template, under the names that cloud-init gives them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import jinja2

from ebc_core.runtime.errors import Failure
from ebc_core.settings import instance_data, plain_facts
from ebc_core.settings.tree import Table
from ebc_core.userdata.origin import Origin

NAMES = (
    *("instance_id", "local_hostname", "region", "availability_zone", "public_ssh_keys"),
    *("cloud_name", "cloud_id", "platform", "distro", "distro_release", "distro_version"),
    *("machine", "kernel_release", "variant", "subplatform", "python_version", "system_platform"),
)


def variables(origin: Origin, stand_ins: set[str]) -> dict[str, Any]:
    """Off the node, an unknown fact gets a stand-in, whose name joins `stand_ins` if it is used."""
    facts, examples = origin.facts(), stand_ins if origin.uses_examples else None
    whole, v1 = facts.whole_ds(), instance_data.of_node() if origin.on_node else {}
    if origin.uses_examples:
        v1.pop("local_hostname", None)  # The real boot's platform is going to give one.
    given = instance_data.of_platform(facts.platform) | whole.pop("v1", {})
    fallbacks = instance_data.common_meta_data(facts.platform)
    if origin.signers:
        given, whole, fallbacks = map(_only_plain, (given, whole, fallbacks))
    v1 |= given
    document = whole.pop("meta-data", None) or whole.pop("meta_data", {})
    meta_data, ds = Document(document, examples, "ds.meta_data"), Document(whole, examples, "ds")
    meta_data.fallbacks = fallbacks
    ds.update({"meta_data": meta_data, "meta-data": meta_data})
    if origin.uses_examples:
        v1 = {name: v1.get(name) or _StandIn(f"v1.{name}", stand_ins) for name in NAMES}
    system = Document(instance_data.sys_info(v1) if origin.on_node else {}, examples, "sys_info")
    v1 |= {name.replace("_", "-"): fact for name, fact in v1.items()}
    return v1 | {"v1": v1, "ds": ds, "sys_info": system}


class _Withheld(jinja2.StrictUndefined):
    """A fact that a signed template may not use. It counts as true, and any other use fails."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return True


def _only_plain(value: Any, name: str = "") -> Any:
    """Return unsigned metadata without the text that could add to what has been signed."""
    if isinstance(value, Mapping):
        plain = (key for key in value if plain_facts.is_plain(str(key)))
        return {key: _only_plain(value[key], str(key)) for key in plain}
    if isinstance(value, list):
        return [_only_plain(each, name) for each in value]
    if isinstance(value, int | float | None) or plain_facts.is_plain(str(value)):
        return value
    reason = f"the fact {name[:60]} {plain_facts.REFUSAL}"
    return _Withheld(hint=reason, exc=Failure)  # type: ignore[arg-type]


class Document(dict[str, Any]):
    """A platform's document, in which `user_role` also finds `user-role` and `user.role`."""

    def __init__(
        self, document: Mapping[str, Any], stand_ins: set[str] | None = None, name: str = ""
    ) -> None:
        super().__init__({key: _nested(item) for key, item in document.items()})
        self._stand_ins, self._name = stand_ins, name
        self._aliases = {instance_data.alias(key): item for key, item in self.items()}
        self.fallbacks: Table = {}

    def __missing__(self, key: str) -> Any:
        for known in (self._aliases, self.fallbacks):
            if (found := known.get(instance_data.alias(key))) is not None:
                return found
        if self._stand_ins is None:
            raise KeyError(key)
        return _StandIn(f"{self._name}.{key}", self._stand_ins)

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default

    def __contains__(self, key: object) -> bool:
        return self.get(str(key)) is not None


def _nested(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_nested, value))
    return Document(value) if isinstance(value, Mapping) else value


class _StandIn(str):
    """Text that is valid as a host name or in a path, and that has any key that is asked of it."""

    _name: str
    _used: set[str]

    def __new__(cls, name: str, used: set[str]) -> "_StandIn":
        word = re.sub(r"[^a-z0-9]+", "-", name.rpartition(".")[2].lower())[:20].strip("-")
        is_address = re.search(r"(^|-)ip(v4)?s?$", word)
        made = super().__new__(cls, "192.0.2.1" if is_address else f"example-{word or 'fact'}")
        made._name, made._used = name[:100], used
        return made

    def __getattribute__(self, attribute: str) -> Any:
        if not attribute.startswith("_"):
            self._used.add(self._name)
        return super().__getattribute__(attribute)

    def __str__(self) -> str:
        self._used.add(self._name)
        return super().__str__()

    def __eq__(self, other: object) -> bool:
        return str(self) == other

    def __ne__(self, other: object) -> bool:
        return str(self) != other

    def __hash__(self) -> int:
        return hash(str(self))

    def __add__(self, other: str) -> str:
        return str(self) + other

    def __radd__(self, other: str) -> str:
        return other + str(self)

    def __iter__(self) -> Iterator[str]:
        return iter([str(self)])  # A loop over a list of facts runs once.

    def __getitem__(self, key: Any) -> str:
        if isinstance(key, slice):
            return str(self)[key]
        return _StandIn(f"{self._name}.{key}", self._used)
