"""Files in the image."""

import os

from ebc_core.runtime import limits, log, node
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.drop_ins import is_leftover
from ebc_providers.framework.results import Found, from_documents, from_file

_DROP_IN_FOLDERS = ("/usr/lib/early-boot-config/user-data.d", "/etc/early-boot-config/user-data.d")


def drop_ins() -> Found | None:
    """Read every file in early-boot-config/user-data.d, under /usr/lib and /etc, in name order.

    A file in /etc replaces one of the same name in /usr/lib, and a link to /dev/null masks it.
    """
    paths = {
        name: f"{folder}/{name}"
        for folder in _DROP_IN_FOLDERS
        if os.path.lexists(node.path(folder, follow=False))
        for name in os.listdir(node.path(folder))
    }
    documents = {}
    budget = Budget()
    for name in sorted(paths, key=os.fsencode):
        if is_leftover(name):
            log.info(f"skipping the leftover {paths[name]}")
        else:
            documents[paths[name]] = limits.read_node_file(paths[name]) or b""
            budget.charge(len(documents[paths[name]]), paths[name])
    return from_documents(documents, " or ".join(_DROP_IN_FOLDERS))


def defaults() -> Found | None:
    """Read the image's default settings from /local/user-data-defaults.toml."""
    return from_file("/local/user-data-defaults.toml")


def user_data() -> Found | None:
    """Read user data from /var/lib/bottlerocket/user-data.toml."""
    return from_file("/var/lib/bottlerocket/user-data.toml")


def overrides() -> Found | None:
    """Read the settings that beat all others from /local/user-data-overrides.toml."""
    return from_file("/local/user-data-overrides.toml")
