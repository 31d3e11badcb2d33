"""`cloud-init clean`: our `reset`, and what else cloud-init removes for each flag."""

import os
from collections.abc import Collection

from ebc_cli import resetting
from ebc_cli.sealing.removal import of_paths
from ebc_core import state
from ebc_core.logins import sshd_config
from ebc_core.runtime import files, log, network_files, node, systemd, tools
from ebc_core.runtime.plain_files import paths_in
from ebc_core.state import cloud_init_view as view

_SSHD_FILES = [f"{sshd_config.MAIN}.d/{x}.conf" for x in ("00-early-boot-config", "50-cloud-init")]
_HOOKS = "/etc/cloud/clean.d"


def clean(logs: bool, seed: bool, machine_id: bool, configs: Collection[str], reboot: bool) -> None:
    with state.turn():
        resetting.reset()
        paths = [path for path in paths_in(view.FOLDER) if seed or path != f"{view.FOLDER}/seed"]
        if logs:
            paths += [
                path for path in paths_in("/var/log") if path.startswith("/var/log/cloud-init")
            ]
            paths.append(state.COMMANDS_LOG)
        if {"all", "network"} & {*configs}:
            paths += network_files.written()
        if {"all", "ssh_config"} & {*configs}:
            paths += _SSHD_FILES
        for removal in list(of_paths("file", *paths)):
            removal.carry_out()
        if machine_id:
            files.write(node.path("/etc/machine-id"), b"uninitialized\n", 0o444)
    hooks = [path for path in sorted(paths_in(_HOOKS)) if os.access(node.path(path), os.X_OK)]
    for command in [*([hook] for hook in hooks), *[systemd.REBOOT_COMMAND] * reboot]:
        if node.is_live():
            tools.run(*command)
        else:
            log.info(f"not running `{' '.join(command)}` under --root")
