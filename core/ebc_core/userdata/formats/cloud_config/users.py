"""`users`, `groups`, and the keys that describe the default user."""

import re

from ebc_core.settings.tree import lookup
from ebc_core.userdata.formats.cloud_config import passwords
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_TEXTS = {"gecos": "gecos", "homedir": "home-dir", "shell": "shell", "expiredate": "expires"}
_TEXTS |= {"selinux_user": "selinux-user"}
_FLAGS = ("system", "no_create_home", "no_user_group", "no_log_init")
FIELDS = (
    *("name", "uid", "groups", "primary_group", "create_groups", "sudo", "inactive"),
    *("ssh_authorized_keys", "ssh_import_id", "ssh_redirect_user"),
    *("passwd", "hashed_passwd", "plain_text_passwd", "lock_passwd"),
    *_TEXTS,
    *_FLAGS,
    *("doas", "snapuser", "known"),
)
_DEFAULT = ("default-user",)
_Path = tuple[str, ...]


def groups(config: Fields, out: Translation) -> None:
    for item in config["groups"].one_or_more():
        named = (
            item.entries() if item.is_mapping else dict.fromkeys(item.names(), item.holding(None))
        )
        for name, members in named.items():
            out.table(members, "groups", name)
            _extend(members, members.names(), ("groups", name, "members"), out)


def users(config: Fields, out: Translation) -> None:
    system_info = config["system_info"].entries()
    of_image = system_info.pop("default_user", config.whole.holding(None))
    for other in system_info.values():
        other.ignore("only default_user is read here")
    if of_image.is_given:
        _user(_fields(of_image, config), _DEFAULT, out)
    listed = _listed(config)
    if of_snap := [fields for _, fields in listed if fields["snapuser"].raw]:
        from ebc_core.userdata.formats.cloud_config import snap  # Few configs need it.

        snap.create_users(config["users"], of_snap, out)
        listed = [(name, fields) for name, fields in listed if not fields["snapuser"].raw]
    _warn_of_repeats(listed)
    has_default = not config["users"].is_given
    for name, fields in reversed(listed):  # Where a name is listed twice, the first entry wins.
        has_default |= name == "default"
        fields.pop("name", None)
        with out.context.going_on_after_error():
            _user(fields, _DEFAULT if name == "default" else ("users", name), out)
    if "users" in out.provision:
        made = out.provision["users"]
        out.provision["users"] = {name: made[name] for name, _ in listed if name in made}
    if (user := config["user"]).raw:
        has_default = True
        _user(_fields(user, config) if user.is_mapping else user.as_field("name"), _DEFAULT, out)
    if config["users"].is_given or lookup(out.provision, *_DEFAULT) is not None:
        out.table(config["users"], *_DEFAULT)["enabled"] = has_default
    if not has_default:
        of_image.ignore("`users` does not list `default`")


def _fields(value: Value, config: Fields) -> Fields:
    return value.fields(*FIELDS, top_level=config.known - {"password"})


def _listed(config: Fields) -> list[tuple[str, Fields]]:
    """The name and the fields of each entry in `users`, in any of its forms."""
    given, found = config["users"], []
    if given.is_mapping:
        for name, entry in given.entries().items():
            if entry.is_mapping:
                found.append((name, _fields(entry, config)))
            elif name in FIELDS and entry.as_flag() is None:
                raise given.error("must be a list; start each user with `- name:`")
            elif entry.flag():
                found.append((name, Fields(entry)))
        return found
    for entry in given.one_or_more():
        if not entry.is_mapping:
            if ":" in entry.text():  # What follows the colon may be a password, so it is not shown.
                raise entry.error(
                    "must be a name; write `name: NAME`, with a space after the colon"
                )
            found += [(name, Fields(entry)) for name in entry.names()]
            continue
        fields = _fields(entry, config)
        if "name" not in fields and not fields["snapuser"].raw:
            entry.advise("has no name, so it describes the default user; is its `- ` one too many?")
        found.append((fields.required("name").text() if "name" in fields else "default", fields))
    return found


def _warn_of_repeats(listed: list[tuple[str, Fields]]) -> None:
    """A user who is listed twice gets the keys of both entries, and otherwise the first values."""
    firsts: dict[tuple[str, str], Value] = {}
    for name, fields in listed:
        for key, value in fields.items():
            if key in ("ssh_authorized_keys", "ssh_import_id") or not value.is_given:
                continue
            if (first := firsts.setdefault((name, key), value)).raw != value.raw:
                value.ignore(f"the same user has it at line {first.line}; join the two entries")


def _user(fields: Fields, path: _Path, out: Translation) -> None:
    user = out.table(fields.whole, *path)
    out.put(fields["name"], *path, "name", to=fields["name"].text())
    out.put(fields["uid"], *path, "uid", to=fields["uid"].integer())
    for field, key in _TEXTS.items():
        if text := fields[field].text().strip():
            out.put(fields[field], *path, key, to=text)
    for field in _FLAGS:
        if fields[field].flag():
            user[field.replace("_", "-")] = True
    if user.get("system"):
        user["no-create-home"] = True
    _groups_of(fields, path, out)
    if path == _DEFAULT and "groups" in fields:  # They take the place of the image's.
        user["admin-group"] = False
    if fields["doas"].raw:
        from ebc_core.userdata.formats.cloud_config import doas  # Few configs need it.

        doas.add(fields["doas"], fields["name"].text() if path == _DEFAULT else path[-1], out)
    if "sudo" in fields:  # Even a null takes sudo from the default user.
        user["sudo"] = _sudo_rules(fields["sudo"]) or False
        out.sources[*path, "sudo"] = fields["sudo"]
        if path == _DEFAULT and fields["sudo"].raw is None and "groups" not in fields:
            user["admin-group"] = True  # That leaves it sudo with its password.
    _keys(fields, path, out)
    passwords.of_user(fields, path, out)
    if fields["inactive"].raw:
        fields["inactive"].ignore("it does not disable the account; use expiredate")
    if fields["ssh_redirect_user"].raw:
        fields["ssh_redirect_user"].ignore("this user gets none of the platform's keys")


def _groups_of(fields: Fields, path: _Path, out: Translation) -> None:
    given = fields["groups"]
    if names := list(given.entries()) if given.is_mapping else given.names():
        out.put(given, *path, "extra-groups", to=names)
    primary = fields["primary_group"]
    if re.fullmatch("[0-9]+", name := primary.text().strip()):
        out.put(primary, *path, "primary-group", to=primary.integer())
    elif name:
        out.put(primary, *path, "primary-group", to=name)
        out.table(primary, "groups", name)
    if not fields["create_groups"].flag(default=True):
        fields["create_groups"].ignore("a missing group is always created")


def _sudo_rules(value: Value) -> list[str]:
    if value.as_flag():
        raise value.error("must be a rule, such as 'ALL=(ALL) NOPASSWD:ALL'")
    rules = []
    for item in [] if value.as_flag() is False else value.one_or_more():
        if re.search(r"[)=:]\s*$", rule := item.text().strip()):
            item.ignore("sudo rejects a rule that names no command; end it with ALL")
        elif rule:
            rules.append(rule)
    return rules


def _keys(fields: Fields, path: _Path, out: Translation) -> None:
    """`ssh_authorized_keys` and `ssh_import_id`, of a user or at the top level."""
    given = fields["ssh_authorized_keys"]
    items = given.entries().values() if given.is_mapping else given.one_or_more()
    lines = [line.strip() for item in items for line in item.text().splitlines()]
    _extend(given, [line for line in lines if line], (*path, "ssh-authorized-keys"), out)
    ids = []
    for item in fields["ssh_import_id"].one_or_more():
        if item.is_mapping:
            item.ignore("the space after its colon makes it a mapping; write gh:NAME or lp:NAME")
        elif item.text() == "None" or item.raw is False:
            item.ignore("it would name an account on Launchpad; for no keys, leave it out")
        elif re.search(r"[<>{}$]", item.text()):
            item.ignore("it is a placeholder; write gh:NAME or lp:NAME")
        else:
            ids += item.names()
    _extend(fields["ssh_import_id"], ids, (*path, "ssh-import-ids"), out)


def _extend(source: Value, items: list[str], path: _Path, out: Translation) -> None:
    if items:
        joined = lookup(out.provision, *path) or []
        joined.extend(dict.fromkeys(items))  # In place, since a name may be listed many times.
        out.put(source, *path, to=joined)


def default_keys(config: Fields, out: Translation) -> None:
    _keys(config, _DEFAULT, out)
    refuses = config["disable_root"].flag(default=True)
    out.put(config["disable_root"], "ssh", "root-keys", to="refuse" if refuses else "allow")
    if config["ssh_authorized_keys"].raw:
        out.put(
            config["ssh_authorized_keys"], "ssh", "root-keys", to="refuse" if refuses else "allow"
        )
    for key in ("ssh_authorized_keys", "ssh_import_id"):
        reaches_root = key == "ssh_authorized_keys" and not refuses
        if (
            config[key].raw
            and not passwords.enable_default_user(config[key], out)
            and not reaches_root
        ):
            config[key].warn(
                "lets nobody log in, since `users` does not list `default`; "
                "add `- default`, or indent this under a user"
            )


KEYS = {
    groups: "groups",
    users: "users user system_info",
    default_keys: "ssh_authorized_keys ssh_import_id disable_root",
}
