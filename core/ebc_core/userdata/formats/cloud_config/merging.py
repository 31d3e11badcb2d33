"""Joining a cloud-config to the earlier ones of its source, by cloud-init's rules."""

import re

from ebc_core.userdata.formats.cloud_config.value import Value

Rules = dict[str, set[str]]  # The options for each of dict, list and str.

_DEFAULT: Rules = {"dict": {"replace"}, "list": set(), "str": set()}
_RECURSE = ("recurse_dict", "recurse_list", "recurse_array", "recurse_str")
_OPTIONS = {
    "dict": ("replace", "no_replace", "allow_delete", *_RECURSE),
    "list": ("append", "prepend", "replace", "no_replace", *_RECURSE),
    "str": ("append",),
}
_RECIPE = "list(append)+dict(no_replace,recurse_list)+str()"


def rules(*given: Value) -> Rules | None:
    """The rules in `merge_how` and in a Merge-Type header. The first for each type counts."""
    found: Rules = {}
    for value in given:
        for kind, options in _mergers(value):
            if kind not in _OPTIONS:
                raise value.error(f"can name only dict, list and str, as in {_RECIPE}")
            if not set(options) <= set(_OPTIONS[kind]):
                value.warn(
                    f"has an option that is ignored; {kind} takes {', '.join(_OPTIONS[kind])}"
                )
            found.setdefault(kind, set(options))
    return found or None


def _mergers(value: Value) -> list[tuple[str, list[str]]]:
    found = []
    if value.is_list:
        for item in value.items():
            if item.is_mapping:
                fields = item.fields("name", "settings")
                found.append([fields.required("name").text(), *fields["settings"].names()])
            else:
                found.append(item.texts() or [""])
    else:
        for text in filter(str.strip, value.text().split("+")):
            if not (call := re.fullmatch(r"(\w+)\((.*)\)", text.strip())):
                raise value.error(f"must have the form {_RECIPE}")
            found.append([call[1], *filter(str.strip, call[2].split(","))])
    folded = [[word.strip().lower().replace("-", "_") for word in words] for words in found]
    return [(words[0], words[1:]) for words in folded]


def join(earlier: Value, later: Value, given: Rules | None) -> Value:
    """Join two cloud-configs by the merge rules in `given`.

    `earlier` is used up. Without rules, each key of the later part replaces the earlier one.
    """
    if given is None:
        for key, value in later.entries().items():
            old = _own_entries(earlier).get(key)
            if old and isinstance(old.raw, list | dict) and old.raw and old.raw != value.raw:
                value.warn(
                    f"replaces all of that in {old.place}; to keep both, add: merge_how: {_RECIPE}"
                )
    elif "dict" not in given:
        later.warn(f"is ignored, since its merge rules have no dict(); write {_RECIPE}")
    return _merge(earlier, later, given or _DEFAULT)


class _Appended(Value):
    """Text that parts add to. It is joined when it is read, and not once for each part."""

    def __init__(self, first: Value) -> None:
        self.pieces = [first.text()]
        self.part, self.line, self.path, self.spelling = first.part, first.line, first.path, None

    @property
    def raw(self) -> str:
        self.pieces[:] = ["".join(self.pieces)]
        return self.pieces[0]


def _merge(old: Value, new: Value, rules: Rules) -> Value:
    if "append" in rules.get("str", ()) and (isinstance(old, _Appended) or type(old.raw) is str):
        text = old if isinstance(old, _Appended) else _Appended(old)
        text.pieces.append(new.text())
        return text
    if old.is_mapping and new.is_mapping and "dict" in rules:
        _merge_mapping(_own_entries(old), new, rules)
    elif old.is_list and "list" in rules:
        return _merge_list(old, new, rules)
    elif isinstance(old.raw, str) and "str" in rules:
        return new
    elif old.path:
        _warn_if_lost(old, new)
    return old


def _merge_mapping(entries: dict[str, Value], new: Value, rules: Rules) -> None:
    options = rules["dict"]
    for key, value in new.entries().items():
        if key in entries and not value.is_given and "allow_delete" in options:
            del entries[key]
        elif key not in entries or "replace" in options:
            entries[key] = value
        elif value.is_mapping or _recurses(value, options):
            entries[key] = _merge(entries[key], value, rules)
        else:
            _warn_if_lost(entries[key], value)


def _merge_list(old: Value, new: Value, rules: Rules) -> Value:
    options = rules["list"]
    if type(old.raw) is not list:
        old.raw = old.all_items()
    if "append" in options:
        old.raw += new.one_or_more()
    elif "prepend" in options:
        old.raw[:0] = new.one_or_more()
    elif "no_replace" in options and "replace" not in options:
        _warn_if_lost(old, new)
    elif not new.is_list:
        return new
    else:  # Item by item, and the list keeps its length.
        for index, item in enumerate(new.all_items()):
            if index >= len(old.raw):
                item.ignore("without list(append), a list keeps the length of the earlier one")
            elif _recurses(item, options):
                old.raw[index] = _merge(old.raw[index], item, rules)
            else:
                old.raw[index] = item
    return old


def _recurses(value: Value, options: set[str]) -> bool:
    if value.is_list:
        return "recurse_list" in options or "recurse_array" in options
    if value.is_mapping:
        return "recurse_dict" in options
    return isinstance(value.raw, str) and "recurse_str" in options


def _own_entries(value: Value) -> dict[str, Value]:
    """Entries that may be changed. What YAML gave may be shared through an alias."""
    if type(value.raw) is not dict:
        value.raw = value.entries()
    entries: dict[str, Value] = value.raw
    return entries


def _warn_if_lost(old: Value, new: Value) -> None:
    if old.raw != new.raw:
        new.ignore(f"by this part's merge rules, the value in {old.place} wins")
