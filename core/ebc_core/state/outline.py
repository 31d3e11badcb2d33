"""The outline of settings that have been replaced: what they gave, with none of their secrets."""

from typing import Any

from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table

_DIGEST = "$sha256_of_hash$"  # What follows is all that is needed to take a password back.


def of(settings: Table) -> Table:
    """Return valid settings that give the same accounts, keys, paths and units."""
    given = dict(entries(settings, "provision"))
    kept = {key: given[key] for key in ("directories", "links") if key in given}
    for key, outline in (("users", _account), ("groups", _account), ("files", _file)):
        kept[key] = {name: outline(entry) for name, entry in entries(given, key)}
    kept["units"] = {name: _unit(unit) for name, unit in entries(given, "units")}
    if "default-user" in given:
        kept["default-user"] = _account(given["default-user"])
    kept["ssh"] = {key: value for key, value in entries(given, "ssh") if key == "root-keys"}
    provision = {key: value for key, value in kept.items() if value}
    return {"platform": _account(settings.get("platform") or {}), "provision": provision}


def digest_of(hashed: str) -> str:
    """Return the SHA-256 of a password's hash, from the hash or from its outline."""
    import hashlib  # Slow to load, and most settings have no password.

    return hashed.partition(_DIGEST)[2] or hashlib.sha256(hashed.encode()).hexdigest()


def _account(account: Any) -> Any:
    field = account.get("password-hash") if isinstance(account, dict) else None
    hashed = field.lstrip("!*") if isinstance(field, str) else ""
    return account | {"password-hash": _DIGEST + digest_of(hashed)} if hashed else account


def _file(file: Any) -> Any:
    if not isinstance(file, dict):
        return file
    emptied = {"contents": "", "append": [""] * bool(file.get("append"))}
    return {key: emptied.get(key, value) for key, value in file.items()}


def _unit(unit: Any) -> Any:
    if not isinstance(unit, dict):
        return unit
    emptied = {"contents": "", "dropins": {name: "" for name, _ in entries(unit, "dropins")}}
    return {key: emptied.get(key, value) for key, value in unit.items()}
