"""Boot the same seed with cloud-init and with us, each in an overlay of the guest's system.

A machine has private namespaces, only a loopback link, no block device and no systemd.
"""

import ctypes
import json
import os
import re
import stat
from pathlib import Path

from support.node import REPOSITORY
from system.rig import peers

PASSWORDS = ("first", "second", "pass: wörd#1", "1234")  # Those that the inputs may use.
SEED = "/var/lib/cloud/seed/nocloud"
_META_DATA = "instance-id: i-7\nlocal-hostname: seed\n"
# The image's side of cloud-init, set to what the subpackage -cloud gives.
_CLOUD_CFG = {
    "datasource_list": ["NoCloud"],
    "datasource": {"NoCloud": {"fs_label": None}},
    "network": {"config": "disabled"},
    "users": ["default"],
    "ssh_genkeytypes": ["ed25519"],
    "cloud_init_modules": [
        *("bootcmd", "write_files", "set_hostname", "update_etc_hosts", "users_groups", "ssh"),
        "set_passwords",
    ],
    "cloud_config_modules": ["timezone", "runcmd"],
    "cloud_final_modules": [
        *("write_files_deferred", "scripts_vendor", "scripts_per_once", "scripts_per_boot"),
        *("scripts_per_instance", "scripts_user", "phone_home"),
    ],
    "system_info": {
        "distro": "debian",
        "default_user": {
            "name": "debian",
            "shell": "/bin/bash",
            "groups": "adm,audio,cdrom,dialout,dip,floppy,plugdev,sudo,video",
            "sudo": "ALL=(ALL) NOPASSWD:ALL",
        },
    },
}
_THEIR_BOOT = """
export PYTHONPATH=/opt/usr/lib/python3/dist-packages PATH=$PATH:/opt/usr/bin
python3 - <<END
import sys
from cloudinit.cmd.main import main
for stage in ("init --local", "init", "modules --mode config", "modules --mode final"):
    sys.argv = ["cloud-init", *stage.split()]
    try:
        main()
    except SystemExit:
        pass
END
"""
_OUR_BOOT = """
export PYTHONPATH=/opt/core:/opt/providers:/opt/orchestrator:/opt/apply:/opt/cli
apply() { python3 -c 'from ebc_apply.main import main; main()' "$@"; }
if [ -e /var/lib/early-boot-config/settings.json ]; then
    apply --phase early
else
    python3 -c 'from ebc_cli.main import main; main()'
    apply
fi
apply --phase commands || true  # The inputs have commands that fail on purpose.
"""
_ENTER = """
mount --bind -o ro "$1" "$0/opt"
mount -t tmpfs -o mode=755 tmpfs "$0/run"
mount -t tmpfs -o mode=755 tmpfs "$0/dev" && cp -a /dev/null /dev/urandom "$0/dev"
mount -t proc -o ro proc "$0/proc"
hostname image
exec chroot "$0" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 sh -ec "$2"
"""
_ASK_THE_PROGRAMS = """
mkdir /run/sshd; ssh-keygen -q -t ed25519 -N '' -f /run/key
sshd -T -h /run/key | grep ^passwordauth
for user in $(cut -d: -f1 /etc/passwd | tail -n +$((USERS + 1))); do
    sudo -h localhost -lU $user | sed -n "/may run/,\\$ s/^ \\+/$user /p"
done
"""
# Each side's records, and the files whose meaning is compared instead of their text.
_NOT_COMPARED = re.compile(
    r"/(var/(lib|log|cache)|run|tmp|opt|sys|etc/(cloud|early-boot-config|sudoers\.d|ssh))(/|$)"
    r"|/etc/(passwd|group|g?shadow|sub[ug]id|\.pwd\.lock|sudoers|hosts)-?$"
    r"|/usr/local/bin/cloud-init-per$|.*/\.ssh(/|$)|.*__pycache__"
)


class Machine:
    def __init__(self, private, base, folder, is_ours):
        self._private, self._folder, self._is_ours = private, folder, is_ours
        folder.mkdir()
        private.run("mount", "-t", "tmpfs", "tmpfs", folder)
        private.run("mkdir", folder / "root", folder / "upper", folder / "work")
        layers = f"lowerdir={base}/root,upperdir={folder}/upper,workdir={folder}/work"
        private.run("mount", "-t", "overlay", "-o", layers, "overlay", folder / "root")
        outside = Path(f"/proc/{private.prefix[1].removeprefix('--target=')}/root{folder}")
        self._root, self._upper, self._base = outside / "root", outside / "upper", base / "root"
        self._image_users = len(self._table("passwd"))
        self.write(f"{SEED}/meta-data", _META_DATA)
        if is_ours:
            links = self._root / "etc/early-boot-config/data-providers.d"
            links.mkdir(parents=True)
            for name in ("05-local-drop-ins", "35-nocloud-facts", "40-nocloud"):
                (links / name).symlink_to(f"/opt/data-providers.d/nocloud/{name}")
            cloud = "settings.provision = { default-user.enabled = true, platform-hostname = true }"
            self.write("/etc/early-boot-config/user-data.d/10-cloud.toml", cloud)
        else:
            (self._root / "sys/class/net").mkdir(parents=True)
            self.write("/etc/cloud/cloud.cfg", json.dumps(_CLOUD_CFG))
            for name in ("templates/hosts.debian.tmpl", "cloud.cfg.d/05_logging.cfg"):
                stock = peers.cloud_init() / "etc/cloud" / name
                self.write(f"/etc/cloud/{name}", stock.read_text())

    def __truediv__(self, name):
        return self._root / name.lstrip("/")

    def write(self, name, content, mode=None):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if mode:
            path.chmod(mode)

    def read(self, name):
        return (self._root / name.lstrip("/")).read_text()

    def boot(self, then=""):
        return self._sh(f"exec 2>&1\n{_OUR_BOOT if self._is_ours else _THEIR_BOOT}{then}")

    def _sh(self, script):
        program = REPOSITORY if self._is_ours else peers.cloud_init()
        private = ("unshare", "--mount", "--pid", "--uts", "--ipc", "--kill-child")
        return self._private.run(
            *private, "sh", "-ec", _ENTER, self._folder / "root", program, script
        )

    def state(self):
        """What the boots have made of the machine. Ids are given as names."""
        users = {row[0]: row for row in self._table("passwd")}
        groups = {row[0]: row for row in self._table("group")}
        user_names = {int(row[2]): name for name, row in users.items()}
        group_names = {int(row[2]): name for name, row in groups.items()}

        def described(path):
            info = path.lstat()
            content = os.readlink(path) if path.is_symlink() else None
            content = path.read_bytes() if stat.S_ISREG(info.st_mode) else content
            owner = (
                user_names.get(info.st_uid, info.st_uid),
                group_names.get(info.st_gid, info.st_gid),
            )
            return stat.filemode(info.st_mode), *owner, content

        state = {
            f"group {name}": sorted(filter(None, row[3].split(","))) for name, row in groups.items()
        }
        for name, hashed, changed, *_, expires, _ in self._table("shadow"):
            _, _, uid, gid, gecos, home, shell = users[name]
            kind = "system" if int(uid) < 1000 else "usual" if int(uid) < 1100 else uid
            state[f"user {name}"] = (kind, group_names[int(gid)], gecos, home, shell, expires)
            state[f"password {name}"] = _password(hashed, changed)
            keys = self._root / home.lstrip("/") / ".ssh/authorized_keys"
            if keys.exists() and (lines := _keys_that_log_in(keys.read_text())):
                state[f"keys {name}"] = (described(keys.parent), described(keys)[:3], lines)
        for path in self._upper.rglob("*"):
            name = path.relative_to(self._upper)
            before = described(self._base / name) if os.path.lexists(self._base / name) else None
            if not _NOT_COMPARED.match(f"/{name}") and described(path) != before:
                state[f"/{name}"] = described(path)
        if (hosts := self._root / "etc/hosts").exists():
            lines = map(str.split, hosts.read_text().splitlines())
            state["own line"] = [words for words in lines if words[:1] == ["127.0.1.1"]]
        asked = self._sh(f"USERS={self._image_users}\n{_ASK_THE_PROGRAMS}")
        state["sshd and sudo"] = sorted(asked.replace("(ALL : ALL)", "(ALL)").splitlines())
        return state

    def _table(self, name):
        return [line.split(":") for line in (self._root / "etc" / name).read_text().splitlines()]


def _keys_that_log_in(text):
    return sorted(line for line in text.splitlines() if line and "command=" not in line)


def _password(hashed, changed):
    """Which password the hash is of, whether it is locked, and whether it has expired."""
    crypt = ctypes.CDLL("libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    bare = hashed.lstrip("!*").encode()
    if not bare:
        return "none" if hashed else "empty"
    found = next((each for each in PASSWORDS if crypt(each.encode(), bare) == bare), bare)
    return found, "locked" * (hashed[0] != "$"), "expired" * (changed == "0")
