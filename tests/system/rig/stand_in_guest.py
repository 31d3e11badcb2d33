"""Stands in for QEMU and for ssh. The folder in $STORY says what the guest does.

Nothing that is meant for a guest is run, but for a script that starts with `: test`.
"""

import json
import os
import re
import shlex
import shutil
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["STORY"])
STORY = json.loads((FOLDER / "story.json").read_text())
BOOTS = FOLDER / "reboots"


def boot_number():
    return BOOTS.stat().st_size if BOOTS.exists() else 0


def reboot():
    BOOTS.write_bytes(bytes(boot_number() + 1))


def qemu(words):
    line = "\n".join(words)
    assert "restrict=on" in line
    for number, disc in enumerate(re.findall(r"file=([^,]+),format=raw,media=cdrom", line)):
        shutil.copy(disc, FOLDER / f"disc-{number}.iso")
    with open(re.search(r"file=([^,]+),format=qcow2,cache", line)[1], "r+b") as disk:
        (FOLDER / "disk.qcow2").write_bytes(disk.read())
        disk.write(b"the guest writes")
    (FOLDER / "qemu").write_text(line)
    Path(re.search(r"file,id=serial\d+,path=(.*)", line)[1]).write_text(STORY.get("console", ""))
    if "exit" in STORY:
        sys.exit(STORY["exit"])
    port = int(re.search(r"id=login,fd=(\d+)", line)[1])
    while True:
        if "statuses" in STORY:
            os.write(port, b"early-boot-config.try %036d\n" % boot_number())
        time.sleep(0.05)


def ssh(words):
    script = shlex.split(words[-1])[-1].partition("; ")[2]
    status = STORY["statuses"][boot_number()]
    if status == "lost":
        Path(words[words.index("-E") + 1]).write_text("Permission denied\n")
        sys.exit(255)
    if status == "reboots" or script.startswith("systemctl reboot"):
        reboot()
        sys.exit(255)
    if script.startswith(": test"):
        os.execv("/bin/sh", ["sh", "-c", script])
    if "--wait" in script:
        print("info: waiting for the gather", file=sys.stderr)
        print(json.dumps(status))
    elif "--summary" in script:
        parts = ["headline\nthe steps", "logins open\n  logins  core", STORY.get("log", "")]
        print(*parts, *re.findall(r"-u (\S+)", script), sep="\0")
    else:
        print("a shell")


{"qemu": qemu, "ssh": ssh}[sys.argv[1]](sys.argv[2:])
