"""A file tree as a value that can be compared."""

import os
import stat
from pathlib import Path


def snapshot(root, skip=("/var",)):
    """Each path's mode, owner, and content or target. A file's other names follow its content."""
    paths = [Path(folder, n) for folder, dirs, names in os.walk(root) for n in dirs + names]
    found, first_name = {}, {}
    for path in sorted(paths):
        name, info = f"/{path.relative_to(root)}", path.lstat()
        if not any(f"{name}/".startswith(f"{each}/") for each in skip):
            content = None
            if path.is_symlink():
                content = os.readlink(path)
            elif path.is_file():
                content = path.read_bytes(), first_name.setdefault(info.st_ino, name)
            found[name] = (stat.filemode(info.st_mode), info.st_uid, info.st_gid, content)
    return found
