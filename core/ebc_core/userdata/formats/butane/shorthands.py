"""Replacing what Butane adds to Ignition with the plain entries that it stands for."""

import binascii
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.settings.merge import PATH_TABLES
from ebc_core.settings.tree import Table, clean_path, lookup, quote
from ebc_core.userdata.formats.butane.document import fault
from ebc_core.userdata.formats.butane.local_files import LocalFiles
from ebc_core.userdata.formats.ignition.config import Config


def expand(config: Config, local: LocalFiles) -> None:
    """Change the config's body in place. What cannot be expanded joins its faults."""
    body, expansion = config.body, _Expansion(config, local)
    for table in list(_tables(body)):
        expansion.embed(table)
    for tree in body.get("storage", {}).pop("trees", ()):
        with expansion.at(tree, "local"):
            expansion.add_tree(tree)
    for quadlet in body.get("systemd", {}).pop("quadlets", ()):
        with expansion.at(quadlet):
            expansion.add_quadlet(quadlet)
    for filesystem in lookup(body, "storage", "filesystems") or ():
        if filesystem.pop("withMountUnit", False):
            with expansion.at(filesystem, "withMountUnit"):
                expansion.add_mount_unit(filesystem)
    if (grub := body.pop("grub", {})).get("users"):
        with expansion.at(grub, "users"):
            expansion.add_grub_users(grub)


def _tables(value: Any) -> Iterator[Table]:
    """Yield every table but the trees, whose `local` is a folder."""
    if isinstance(value, dict):
        yield value
        value = [item for key, item in value.items() if key != "trees"]
    for item in value if isinstance(value, list) else ():
        yield from _tables(item)


class _Expansion:
    def __init__(self, config: Config, local: LocalFiles) -> None:
        self._config, self._local = config, local
        storage = config.body.get("storage", {})
        self._nodes: dict[str, tuple[str, Table]] = {
            clean_path(node["path"]): (kind, node)
            for kind in PATH_TABLES
            for node in storage.get(kind, ())
        }
        self._units = {x["name"]: x for x in lookup(config.body, "systemd", "units") or ()}

    @contextmanager
    def at(self, table: Table, key: str | None = None) -> Iterator[None]:
        """Note a failure of the block as a fault of this key."""
        try:
            yield
        except Failure as failure:
            fault(self._config, table, key, str(failure))
        except OSError as error:
            fault(self._config, table, key, f"cannot be read: {describe_error(error)}")

    def embed(self, table: Table) -> None:
        for key in ("inline", "local", "contentsLocal", "sshAuthorizedKeysLocal"):
            if key in table:
                with self.at(table, key):
                    self._embed(table, key, table.pop(key))

    def _embed(self, table: Table, key: str, value: Any) -> None:
        if key == "sshAuthorizedKeysLocal":
            lines = (line.strip() for name in value for line in self._text(name).split("\n"))
            keys = [line for line in lines if line and not line.startswith("#")]
            table.setdefault("sshAuthorizedKeys", []).extend(keys)
        elif key == "contentsLocal":
            if "contents" in table:
                raise Failure("is given beside contents; keep one")
            table["contents"] = self._text(value)
        elif "source" in table:
            raise Failure("is not the only one of source, inline and local; keep one")
        else:
            is_inline = key == "inline"
            _hold(
                table,
                value.encode(errors="surrogateescape") if is_inline else self._local.read(value),
            )

    def _text(self, name: str) -> str:
        try:
            return self._local.read(name).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Failure(f"names {quote(name[:200])}, which is not UTF-8; save it so") from None

    def add_tree(self, tree: Table) -> None:
        """Add a folder's files and links. An entry of the config may give one its mode or owner."""
        owners = {role: tree[role] for role in ("user", "group") if tree.get(role)}
        top = tree.get("local", "")
        for relative, mode, target in self._local.walk(top):
            path = clean_path(f"{tree.get('path') or '/'}/{relative}")
            if stat.S_ISREG(mode):
                usual = tree.get("fileMode", 0o755 if mode & 0o111 else 0o644)
                file = self._node("files", path, tree, owners | {"mode": usual})
                _hold(file.setdefault("contents", {}), self._local.read(f"{top}/{relative}"))
            elif stat.S_ISLNK(mode):
                self._node("links", path, tree, owners | {"target": target})
            elif not stat.S_ISDIR(mode):
                raise Failure(f"holds {quote(relative)}, which is no file, folder or link")
            elif (owners or "dirMode" in tree) and path != "/":
                self._node("directories", path, tree, owners | {"mode": tree.get("dirMode", 0o755)})

    def add_quadlet(self, quadlet: Table) -> None:
        folder = "/etc/containers/systemd" + ("" if quadlet.get("rootful") else "/users")
        name, dropins = quadlet["name"], quadlet.get("dropins", ())
        if any("/" in each["name"] for each in (quadlet, *dropins)):
            raise Failure("has a name with a slash; give only the file's name")
        files = {f"{name}.d/{dropin['name']}": dropin for dropin in dropins}
        if not (instance := re.fullmatch(r"([^@]+@).+(\.\w+)", name)):
            files[name] = quadlet
        elif "contents" in quadlet:
            raise Failure("is an instance of a template, so it has no contents; use a drop-in")
        else:
            self._node("links", f"{folder}/{name}", quadlet, {"target": instance[1] + instance[2]})
        for relative, given in files.items():
            file = self._node("files", f"{folder}/{relative}", given, {"mode": 0o644})
            _hold(file.setdefault("contents", {}), given.get("contents", "").encode())

    def add_mount_unit(self, filesystem: Table) -> None:
        """Add the unit that mounts it. The config's own unit of that name wins, key by key."""
        name, text = _mount_unit(filesystem)
        unit = self._units.get(name) or self._add("systemd", "units", {"name": name}, filesystem)
        unit.setdefault("enabled", True)
        unit.setdefault("contents", text)

    def add_grub_users(self, grub: Table) -> None:
        users = {user["name"]: user.get("passwordHash", "") for user in grub["users"]}
        if not all(re.fullmatch(r"[\w.@-]+", word) for pair in users.items() for word in pair):
            raise Failure(
                "needs a plain name and a password_hash for each; use grub-mkpasswd-pbkdf2"
            )
        lines = [f'set superusers="{" ".join(users)}"']
        lines += [f"password_pbkdf2 {name} {hashed}" for name, hashed in users.items()]
        boot = {"device": "/dev/disk/by-label/boot", "format": "ext4", "path": "/boot"}
        declared = lookup(self._config.body, "storage", "filesystems") or ()
        if not any(each.get(key) == boot[key] for each in declared for key in ("device", "path")):
            self._add("storage", "filesystems", boot, grub)
        path = "/boot/grub2/user.cfg"
        _, file = self._nodes.get(path) or ("", self._node("files", path, grub, {}))
        file.setdefault("append", []).insert(0, _hold({}, "\n".join([*lines, ""]).encode()))

    def _node(self, kind: str, path: str, cause: Table, defaults: Table) -> Table:
        """Return the config's entry for this path, or a new one, with these defaults filled in."""
        if path not in self._nodes:
            self._nodes[path] = kind, self._add("storage", kind, {"path": path}, cause)
        known, node = self._nodes[path]
        if known != kind or lookup(node, "contents", "source") or node.get("target"):
            raise Failure(f"gives {quote(path[:200])}, which another entry gives too; keep one")
        for key, value in defaults.items():
            node.setdefault(key, value)
        return node

    def _add(self, section: str, kind: str, entry: Table, cause: Table) -> Table:
        """Add an entry, whose errors will point to the table that has caused it."""
        self._config.body.setdefault(section, {}).setdefault(kind, []).append(entry)
        self._config.paths[id(entry)] = self._config.paths.get(id(cause), ())
        return entry


def _hold(resource: Table, data: bytes) -> Table:
    """Make these bytes the resource's content. It then inherits no compression from a parent."""
    resource["source"] = f"data:;base64,{binascii.b2a_base64(data, newline=False).decode()}"
    resource.setdefault("compression", "")
    return resource


def _mount_unit(filesystem: Table) -> tuple[str, str]:
    """Return the name and the text of a unit that mounts a file system, or turns on its swap."""
    device, kind, point = (filesystem.get(key, "") for key in ("device", "format", "path"))
    if not device or kind in ("", "none") or not (point or kind == "swap"):
        raise Failure("needs a device, a format and, except for swap, a path")
    fields = {"What": device} | ({} if kind == "swap" else {"Where": point, "Type": kind})
    fields["Options"] = ",".join(filesystem.get("mountOptions", ()))
    if any(re.search(r"[\0-\x1f]|\\$", value) for value in fields.values()):
        raise Failure("needs a device, a path and options that each fit on a line of a unit")
    body = "".join(f"{key}={x.replace('%', '%%')}\n" for key, x in fields.items() if x)
    if kind == "swap":
        return f"{_escaped(device)}.swap", f"[Swap]\n{body}\n[Install]\nRequiredBy=swap.target\n"
    check = f"systemd-fsck@{_escaped(device)}.service"
    return f"{_escaped(point)}.mount", (
        f"[Unit]\nRequires={check}\nAfter={check}\n\n[Mount]\n{body}\n"
        "[Install]\nRequiredBy=local-fs.target\n"
    )


def _escaped(path: str) -> str:
    """Return a path as a part of a unit's name, as `systemd-escape --path` does."""
    plain = clean_path(path).strip("/").encode()
    name = re.sub(rb"^\.|[^\w:./]", lambda found: b"\\x%02x" % found[0][0], plain)
    return name.decode().replace("/", "-") or "-"
