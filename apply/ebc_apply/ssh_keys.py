"""Each user's `~/.ssh/authorized_keys`."""

from ebc_apply.plan import Planner
from ebc_core.settings.schema.provision import Directory, File, User


def plan(users: dict[str, User], planner: Planner) -> None:
    for name, user in users.items():
        if user.should_exist:
            _keys(name, user, planner)


def _keys(name: str, user: User, planner: Planner) -> None:
    keys = [key.strip() for key in user.ssh_authorized_keys if key.strip()]
    home, gid = planner.accounts.home_and_gid(name)
    home = planner.tree.resolve(home, follow=True).rstrip("/")
    path = f"{home}/.ssh/authorized_keys"
    for folder in (home or "/", f"{home}/.ssh") if keys else ():
        found = planner.tree.get(folder)
        if found is None or found.kind != "directory" or folder in planner.tree.implied:
            planner.directory(folder, Directory(user=name, group=gid, mode=0o700))
    folder_item = planner.tree.get(f"{home}/.ssh")
    if keys or (folder_item and folder_item.kind == "directory" and planner.has_lines(path)):
        planner.lines(path, keys, File(user=name, group=gid, mode=0o600))
