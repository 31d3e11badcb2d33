"""`users.NAME.sudo`: a file for each user in /etc/sudoers.d."""

import re

from ebc_apply.planning.host_files import HostFiles
from ebc_core.logins.sudoers import FOLDER, MAIN, includes_the_folder
from ebc_core.runtime import log, tools
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import place
from ebc_core.sections.accounts import User
from ebc_core.sections.files import Directory, File

_EVERYTHING = "ALL=(ALL) NOPASSWD:ALL"
# Unquoted, a name in capitals is an alias or ALL, and these few are keywords.
_PLAIN_NAME = r"(?!sha\d+$|sudoedit$|list$)[a-z_][a-z0-9_.-]*"


def path_of(name: str) -> str:
    """Return the path of a user's rules. It has no dot, since sudo passes over such a file."""
    return f"{FOLDER}/90-early-boot-config-{name.replace('.', '+')}"


def plan(users: dict[str, User], files: HostFiles) -> None:
    tree = files.planner.tree
    for name, user in users.items():
        path = path_of(name)
        where = place("users", name, "sudo")
        tree.now_planning(*files.planner.accounts.keys_of(name, "sudo"))
        if user.sudo and user.should_exist:
            _prepare(files)
            files.keep(where, path, _text(name, user.sudo, where), 0o440)
        elif user.sudo is None and user.should_exist:
            files.keep(where, path, None)
        elif tree.get(path := tree.resolve(path)):
            tree.put(path, None)


def _text(name: str, sudo: bool | str | list[str], where: str) -> str:
    rules = [_EVERYTHING] if isinstance(sudo, bool) else [sudo] if isinstance(sudo, str) else sudo
    who = name if re.fullmatch(_PLAIN_NAME, name) else f'"{name}"'
    text = "".join(f"{who} {rule.strip()}\n" for rule in rules)
    if rules != [_EVERYTHING] and tools.find("visudo"):
        try:
            tools.run("visudo", "--check", "--file=-", stdin=text)
        except Failure as failure:
            raise Failure(f"{where} is not a valid sudoers rule: {failure}") from None
    return text


def _prepare(files: HostFiles) -> None:
    """Have sudo read the folder."""
    planner = files.planner
    if planner.tree.get(planner.tree.resolve(FOLDER)) is None:
        planner.directory(FOLDER, Directory(mode=0o750))
    main = planner.tree.read(MAIN)
    if main is None and not planner.tree.get(planner.tree.resolve("/usr/bin/sudo")):
        log.advise("sudo is not installed, so its rules take effect only once it is")
    elif main is not None and not includes_the_folder(main):
        planner.lines(MAIN, [f"#includedir {FOLDER}"], File())
