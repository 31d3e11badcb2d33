"""Running the account commands, and finishing the one that a killed run was in.

The tools write the databases first and see to the home afterwards, so the databases alone cannot
tell that a command was cut short. A record names the command while it runs.
"""

import os
import posixpath
from contextlib import suppress

from ebc_apply.accounts import checks
from ebc_apply.accounts.databases import Database, Defaults
from ebc_apply.accounts.lookup import Accounts, Command, Step
from ebc_apply.tree import commit, content, rooted
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Item, Tree
from ebc_core import state
from ebc_core.runtime import erase, files, log, node, selinux, tools
from ebc_core.runtime.errors import Failure


def run(commands: list[Command], accounts: Accounts, journal: Journal) -> None:
    if Tree().read("/etc/passwd") is None:  # The tools would only say "try again later".
        raise Failure(
            f"{commands[0].what} needs {node.path('/etc/passwd')}; "
            "give the root of an image, or use --dry-run"
        )
    for lock in checks.stale_locks():
        files.remove(lock)
    accounts.once.begin()
    for command in commands:
        try:
            _carry_out(command, journal)
        except Failure as failure:
            raise Failure(f"cannot {command.action} {command.what}: {failure}") from None
    accounts.forget()


def _carry_out(command: Command, journal: Journal) -> None:
    step = command.step
    if command.tool == "groupdel" and not Database("group").get(command.arguments[-1]):
        return  # It went with its user.
    if step is None:
        call(command.tool, *command.arguments, stdin=command.stdin)
        return
    state.write_struct(state.UNFINISHED_ACCOUNT, step)
    is_resumed = command.action == "finish"
    if step.new_home and not Tree().get(parent := posixpath.dirname(step.new_home)):
        tree = Tree()
        tree.put(parent, Item("directory", 0o755))
        _commit(tree)
    if not is_resumed:
        call(command.tool, *command.arguments)
    row = Database("passwd").get(step.name)
    if step.tool == "userdel" and row is None and step.old_home:
        folder, name = posixpath.split(step.old_home)
        with suppress(FileNotFoundError), rooted.opened(folder) as descriptor:
            erase.remove(descriptor, name)
        journal.move(step.old_home, None)
    elif row and step.tool in ("useradd", "usermod"):
        if step.new_home and Tree().resolve(row[5], follow=True) == step.new_home:
            if step.old_home:
                if is_resumed:
                    _finish_move(step, row)
                journal.move(step.old_home, step.new_home)
            else:
                # Even after useradd. It skips a home that is there as another's parent, and in a
                # root without /proc, version 4.13 stops at the skeleton's first directory.
                _commit(filled_home(step.new_home, int(row[2]), int(row[3])))
        if is_resumed and step.old_ids and step.old_ids != (int(row[2]), int(row[3])):
            # Going back and forth makes usermod give the new ids to the rest of the home.
            gids = Database("group").ids().values()
            for uid, gid in (step.old_ids, (int(row[2]), int(row[3]))):
                group = [f"--gid={gid}"] if gid in gids else []
                call("usermod", "--non-unique", f"--uid={uid}", *group, step.name)
    state.remove(state.UNFINISHED_ACCOUNT)


def call(name: str, *arguments: str, stdin: str = "") -> None:
    """Run one of the account tools on the node."""
    # --root is a chroot, so links in the tree cannot lead out of it as with --prefix.
    root = [] if node.is_live() else ["--root", node.root()]
    tools.run(name, *root, *arguments, stdin=stdin)


def _finish_move(step: Step, row: list[str]) -> None:
    if Tree().get(step.old_home) and Tree().get(step.new_home):
        log.warn(
            f"copying {step.old_home} to {step.new_home} was cut short; "
            "both are kept, so merge them by hand"
        )
    elif Tree().get(step.old_home):
        call("usermod", "-d", step.old_home, step.name)
        call("usermod", "-d", row[5], "--move-home", step.name)


def filled_home(home: str, uid: int, gid: int) -> Tree:
    """The home as useradd makes it. What differs from the skeleton in it already is kept."""
    defaults, disk, tree = Defaults(), Tree(), Tree()
    mode = defaults.number("HOME_MODE", 0o777 & ~defaults.number("UMASK", 0o022))
    tree.put(home, (disk.get(home) or Item("directory"))._replace(mode=mode, uid=uid, gid=gid))
    folders = [(disk.resolve(defaults.text("SKEL", "/etc/skel"), follow=True), home)]
    while folders:
        source, target = folders.pop()
        for name in disk.names(source):
            model, path = disk.get(f"{source}/{name}"), f"{target}/{name}"
            old = disk.get(path)
            if model and model.kind != "special file" and (not old or _is_begun(old, model, uid)):
                tree.put(path, model._replace(uid=uid, gid=gid, inode=None, names=1))
                if model.kind == "directory":
                    folders.append((f"{source}/{name}", path))
    return tree


def _is_begun(copy: Item, model: Item, uid: int) -> bool:
    """Whether this is a skeleton's entry, or as much of it as useradd had copied."""
    return (
        (copy.kind, copy.target) == (model.kind, model.target)
        and copy.uid in (os.geteuid(), uid)
        and content.size(copy.content) <= content.size(model.content)
        and content.whole(model.content).startswith(content.whole(copy.content))
    )


def _commit(tree: Tree) -> None:
    commit.commit(changes := tree.changes())
    if node.is_live():
        selinux.relabel([change.path for change in changes])
