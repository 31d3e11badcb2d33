"""What a file, a directory or a link entry does to the tree, given what is there already."""

import posixpath
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ebc_apply.accounts.lookup import Accounts
from ebc_apply.planning import appends
from ebc_apply.planning.appends import Appended
from ebc_apply.tree import content
from ebc_apply.tree.content import Content, Span
from ebc_apply.tree.journal import EMPTIED, Journal
from ebc_apply.tree.view import Item, Tree, ancestors
from ebc_core.logins.keys import holds_private_key
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.sections.fetch import Resource
from ebc_core.sections.files import Directory, File, Link, Owned, WithMode

# What is written here is lost at the next boot, or belongs to a package.
_NOT_FOR_SETTINGS = ("/dev/", "/proc/", "/run/", "/sys/", "/lib/", "/usr/")

# These hold keys and passwords in forms that the text does not give away. Only root reads them.
_FOLDERS_FOR_SECRETS = (
    "/etc/NetworkManager/system-connections/",
    "/etc/netplan/",
    "/etc/wireguard/",
)
_USERS_LOGINS = ("/.docker/config.json", "/.git-credentials", "/.my.cnf", "/.netrc", "/.pgpass")


class Planner:
    def __init__(
        self, tree: Tree, accounts: Accounts, journal: Journal, fetched: Mapping[int, Span]
    ) -> None:
        self.tree, self.accounts = tree, accounts
        self.journal, self._fetched = journal, fetched
        self._guarded: list[str] = []
        self._without_contents: dict[str, File] = {}
        self._reached_by_links: set[str] = set()
        journal.marks.clear()

    def finish(self) -> Tree:
        for path in self._guarded:
            if item := self.tree.get(path):
                self.journal.mark(path, f"{item.kind}:{content.digest_to_store(item.substance())}")
        return self.tree

    def file(self, path: str, file: File) -> None:
        self.tree.now_planning(("provision", "files", path))
        path = self._place_of(path, file)
        if not file.should_exist:
            self._remove(path)
            return
        if file.owns_parents:
            folder = self._owned(path, Item("directory"), file)._replace(mode=0o755)
            self._make_parents(path, folder)
        if file.contents is not None:
            item = self._successor(path, file)._replace(content=(self._part(file.contents),))
            self._replace(path, self._amended(path, item, file), file.overwrite)
            return
        self._without_contents[path] = file
        item = self._kept(path)
        after: Content = ()
        earlier = list(map(Appended.parse, self.journal.recorded(path, "append")))
        if item.content and earlier:
            before, after = appends.split(path, content.size(item.content), earlier)
            item = item._replace(content=before)
        self.tree.put(path, self._amended(path, item, file, after))

    def _place_of(self, given: str, file: File) -> str:
        """Return the resolved path to write. Of a link's entry and its target's, the later wins."""
        if file.follows_link is True:
            return self._unclaimed(self.tree.resolve(given, follow=True))
        path = self.tree.resolve(given)
        if file.follows_link == "auto":
            if path in self._reached_by_links:
                return path
            if target := self._lasting_target(path):
                self._reached_by_links.add(target)
                return target
        return self._unclaimed(given)

    def _lasting_target(self, path: str) -> str | None:
        """Return the file that a link at this path leads to, if it is one to write through to."""
        with suppress(Failure):  # A link that a user could have planted is replaced.
            target = self.tree.resolve(path, follow=True)
            if target != path and not target.startswith(_NOT_FOR_SETTINGS):
                item = self.tree.get(target)
                return target if item is None or item.kind == "file" else None
        return None

    def _successor(self, path: str, file: File) -> Item:
        """Return the empty file to put here. Without a mode, it is as private as the one before."""
        old = self.tree.on_disk(path)
        if file.mode is not None or not old or old.kind != "file" or old.mode & stat.S_IROTH:
            return Item("file", 0o644)
        folder = self.tree.get(posixpath.dirname(path))
        if folder and folder.mode & stat.S_IWOTH:  # Anyone may have put the old file there.
            return Item("file", 0o600)
        return Item("file", old.mode & 0o777, old.uid, old.gid)

    def _remove(self, path: str) -> None:
        if (old := self.tree.get(path)) and old.kind == "directory" and self.tree.names(path):
            raise Failure(f"{path} is a directory that is not empty, so it is not removed")
        if old:
            self.tree.put(path, None)
        for kind in ("append", "line", "setting"):
            self.journal.record(path, kind, [])

    def gives_contents(self, path: str) -> bool:
        """Tell whether an entry says all that is to be at this resolved path."""
        return path in self.tree.planned and path not in self._without_contents

    def withdraw(self, path: str) -> None:
        """Remove a file that a setting wrote. If an entry still needs the file, it is emptied."""
        if file := self._without_contents.get(path):
            self.tree.put(path, self._amended(path, Item("file", 0o644), file))
        elif any(item and item.hard == path for item in self.tree.planned.values()):
            self.tree.put(path, Item("file", 0o644))
        else:
            self.tree.put(path, None)

    def lines(
        self, path: str, wanted: Sequence[str], default: File, outdated: str | None = None
    ) -> None:
        """Keep these lines in a file that others write too. They replace those added earlier.

        They also replace any other line whose start matches the pattern `outdated`.
        """
        path = self.tree.resolve(path)
        is_new, item = self.tree.get(path) is None, self._kept(path)
        text = content.whole(item.content).decode(errors="surrogateescape")
        present = text.removesuffix("\n").split("\n") if text else []
        ours = set(self.journal.recorded(path, "line"))
        if not any(isinstance(part, Span) and part.source == path for part in item.content):
            ours = set()  # The text is new, so no line in it is left from an earlier run.
        if outdated:
            ours |= {line for line in present if re.match(outdated, line)}
        theirs = set(present) - ours
        added = list(dict.fromkeys(line for line in wanted if line not in theirs))
        self.journal.record(path, "line", added)
        if added != [line for line in present if line in ours]:
            text = "".join(f"{line}\n" for line in [*(x for x in present if x in theirs), *added])
            signs = (secret._replace(size=0) for secret in content.secrets(item.content))
            item = item._replace(content=(text.encode(errors="surrogateescape"), *signs))
            self.tree.put(path, self._owned(path, item, default) if is_new else item)

    def has_lines(self, path: str) -> bool:
        return bool(self.journal.recorded(self.tree.resolve(path), "line"))

    def directory(self, path: str, directory: Directory) -> None:
        path = self.tree.resolve(path)
        old, fresh = self.tree.get(path), self._owned(path, Item("directory", 0o755), directory)
        if old is not None and old.kind != "directory" and not directory.overwrite:
            raise Failure(f"{path} is a {old.kind}, not a directory; remove it, or set overwrite")
        if directory.parents:
            self._make_parents(path, fresh)
        if directory.overwrite:
            self.journal.mark(path, EMPTIED)
        # It is emptied once: by the next run it may hold what the node has made since.
        must_empty = directory.overwrite and EMPTIED not in self.journal.earlier(path)
        if old is None or old.kind != "directory" or must_empty:
            self.tree.put_empty(path, fresh)
        else:
            self.tree.put(path, self._owned(path, old, directory))

    def _make_parents(self, path: str, like: Item) -> None:
        for parent in reversed(list(ancestors(path))):
            if self.tree.get(parent) is None:
                self.tree.put_empty(parent, like)

    def foresee(self, path: str, link: Link) -> None:
        """Note a link that is to be made, before any file is planned."""
        if link.hard:
            with suppress(Failure):  # `link` reports it, unless a planned entry clears the way.
                path = self.tree.resolve(path)
                self.tree.expect_hard_link(path, self._hard_target(path, link))

    def hard_links(self, links: Mapping[str, Link]) -> None:
        """Plan each after the one that it points to, in whatever order they are given."""
        waiting = dict(links)
        given_as = {self.tree.resolve(path): path for path in links}
        for path in links:
            chain = []
            while link := waiting.pop(path, None):
                chain.append((path, link))
                path = given_as.get(self._hard_target(self.tree.resolve(path), link), "")
            for each in reversed(chain):
                self.link(*each)

    def link(self, path: str, link: Link) -> None:
        self.tree.now_planning(("provision", "links", path))
        path = self._unclaimed(path)
        item = self._owned(path, Item("link", target=link.target), link)
        if link.hard:
            other = self._hard_target(path, link)
            found = self.tree.get(other)
            if found is None or found.kind == "directory" or other == path:
                raise Failure(f"{path} is a hard link, but its target is not another file")
            item = found._replace(hard=found.hard or other)
        self._replace(path, item, link.overwrite)

    def setting(self, name: str, path: str, item: Item) -> Item:
        """Plan a file or link that a setting implies, and return it as it will be written.

        It wins over an entry for the same path. A file entry without contents is no rival: its
        mode, owner and appends apply to the setting's text.
        """
        path = self.tree.resolve(path)
        rival = self.tree.planned.get(path)
        if item.kind == "file" and (file := self._without_contents.get(path)):
            item = self._amended(path, item, file)
        elif rival and (
            rival.target != item.target or not content.same(rival.content, item.content)
        ):
            log.warn(f"{path} is given twice; {name} wins")
        self._replace(path, item, None)
        return item

    def _hard_target(self, path: str, link: Link) -> str:
        return self.tree.resolve(posixpath.join(posixpath.dirname(path), link.target))

    def _unclaimed(self, given: str) -> str:
        """Return the real path, unless another entry has it.

        Links and `..` can hide that from the schema.
        """
        path = self.tree.resolve(given)
        if path in self.tree.planned or path in self.tree.parents:
            raise Failure(f"{given} clashes with another entry at or under {path}; keep one")
        return path

    def _replace(self, path: str, item: Item, overwrite: bool | None) -> None:
        old = self.tree.get(path)
        if old is not None and old.kind == "directory" and not overwrite:
            raise Failure(
                f"{path} is a directory; to erase it and all in it, set overwrite to true"
            )
        if overwrite is False:
            self._guarded.append(path)
            if old and not self._may_replace(path, old, item):
                raise Failure(
                    f"{path} exists and differs, and overwrite is false (the default in Ignition "
                    "spec 3, and for links in spec 2); set overwrite to true"
                )
        self.tree.put(path, item)

    def _may_replace(self, path: str, old: Item, new: Item) -> bool:
        """Tell whether what is here is what we want, or what an entry or a setting wrote before."""
        ours = self.journal.recorded(path, old.kind)
        if old.kind == "file":
            ours += [mark.partition(":")[0] for mark in self.journal.recorded(path, "setting")]
        if old.kind == new.kind:
            ours.append(content.digest(new.substance()))
        return content.has_digest(*ours)(old.substance())

    def _kept(self, path: str) -> Item:
        item = self.tree.get(path) or Item("file", 0o644)
        if item.kind != "file":
            raise Failure(f"{path} is a {item.kind}, so it cannot be kept or appended to as a file")
        if self.tree.is_planted(path, item):
            raise Failure(f"{path} is a hard link that a user could have planted; remove it")
        return item

    def _amended(self, path: str, item: Item, file: File, after: Content = ()) -> Item:
        """Return the item with the entry's mode, owner and appends, and then the text `after`."""
        added = tuple(map(self._part, file.append))
        size, start = content.size(added), content.size(item.content)
        marks = [str(Appended(start, size, content.digest_to_store(added)))] if size else []
        self.journal.record(path, "append", marks)
        if size and appends.lacks_line_break((*item.content, *added), len(item.content)):
            log.advise(
                f"{path}: appended text continues a line that has no final newline; "
                "to start a new line, begin the text with one"
            )
        given = added if file.contents is None else (*item.content, *added)
        is_open = file.mode is None and item.mode & 0o004
        if (file.mode is None and content.secrets(given)) or (
            is_open
            and given
            and (_is_for_secrets(path, file) or holds_private_key(content.chunks(given)))
        ):
            item = item._replace(mode=0o600)
        return self._owned(path, item._replace(content=(*item.content, *added, *after)), file)

    def _part(self, part: str | Resource) -> bytes | Span:
        return part.encode() if isinstance(part, str) else self._fetched[id(part)]

    def _owned(self, path: str, item: Item, entry: Owned) -> Item:
        mode = entry.bits() if isinstance(entry, WithMode) else None
        return item._replace(
            mode=item.mode if mode is None else mode,
            uid=item.uid if entry.user is None else self.accounts.uid(entry.user, path),
            gid=item.gid if entry.group is None else self.accounts.gid(entry.group, path),
        )


def _is_for_secrets(path: str, file: File) -> bool:
    """Tell whether the path is one for secrets, and the file's owner is the one who needs them."""
    is_the_owners = file.user is not None or path.startswith("/root/")
    return path.startswith(_FOLDERS_FOR_SECRETS) or (is_the_owners and path.endswith(_USERS_LOGINS))
