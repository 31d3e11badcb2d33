"""A first boot beside Debian's cloud-init. Needs root.

cloud-init changes the system that it runs on, so both run in private namespaces, chrooted into an
overlay of this machine whose changes go to a tmpfs.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

from benchmarks._measure import Result, medians, megabytes, ratio, seconds
from support.node import REPOSITORY, Node
from support.servers import Server, imds
from system.rig import commands, peers

PORT = 8169
FILES = {f"/srv/bench/{n}.conf": f"setting = {n}" for n in range(10)}
OURS = "".join(f'settings.provision.files."{p}".contents = "{text}"\n' for p, text in FILES.items())
THEIRS = "#cloud-config\n" + json.dumps(
    {"write_files": [{"path": p, "content": t} for p, t in FILES.items()]}
)
CLOUD_CFG = {
    "datasource_list": ["Ec2"],
    "datasource": {
        "Ec2": {
            "strict_id": False,
            "metadata_urls": [f"http://127.0.0.1:{PORT + 1}"],
            "max_wait": 20,
            "timeout": 1,
        }
    },
    "network": {"config": "disabled"},
    "preserve_hostname": True,
    "cloud_init_modules": ["write_files"],
    "system_info": {"distro": "debian"},
}
ENTER = """
ip link set lo up
mount -t tmpfs none "$0" && cd "$0" && mkdir upper work root
mount -t overlay none -o lowerdir=/,upperdir=upper,workdir=work root
for each in /dev "$1" "${2%/bin/*}"; do
    mkdir -p "root$each" && mount --rbind "$each" "root$each"
done
mount -t proc none root/proc
cd root && exec chroot . env -C "$1" PYTHONPATH=tests "$2" -m benchmarks.cloud_init "$3"
"""


def run(scratch):
    # As a user has it. Among the developer's libraries, msgspec finds more to import.
    python = scratch / "venv/bin/python"
    venv.create(scratch / "venv", symlinks=True)
    commands.run(sys.executable, "-m", "pip", "--python", python, "install", REPOSITORY)
    (scratch / "overlay").mkdir()
    private = ("unshare", "--mount", "--net", "--uts", "--pid", "--fork", "sh", "-ec", ENTER)
    command = (*private, scratch / "overlay", REPOSITORY, python, peers.cloud_init())
    for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines():
        yield Result(*json.loads(line))


def their_imds(request):
    """cloud-init also asks without a token, and needs an instance id."""
    pages = {"meta-data/": "instance-id", "meta-data/instance-id": "i-0abc", "user-data": THEIRS}
    pages |= {"dynamic/instance-identity": "", "api/token": "token"}
    page = pages.get(request.path.split("/", 2)[-1])
    return (404, "") if page is None else (200, page)


def inside(cloud_init):
    assert os.getpid() == 1, "this must run in the private namespaces"
    Path("/etc/cloud").mkdir(exist_ok=True)
    Path("/etc/cloud/cloud.cfg").write_text(json.dumps(CLOUD_CFG))
    del os.environ["PYTHONPATH"]
    node = Node("/srv/node")
    node.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = f"http://127.0.0.1:{PORT}"
    # As the RPMs and their units do it: linked providers, and no arguments.
    links = node / "/usr/share/early-boot-config/data-providers.d"
    links.mkdir(parents=True)
    for link in (REPOSITORY / "data-providers.d/aws").iterdir():
        (links / link.name).symlink_to(Path(sys.executable).with_name(link.resolve().name))
    ours = ("sh", "-ec", "early-boot-config; ebc-apply")
    theirs = ("env", f"PYTHONPATH={cloud_init}", sys.executable, "-m", "cloudinit.cmd.main", "init")

    def clean():
        for name in ("/var/lib/cloud", "/run/cloud-init", "/srv/bench", node / "srv", node / "var"):
            shutil.rmtree(name, ignore_errors=True)

    def job(command, root):
        node.run(*command)
        assert all(Path(f"{root}{path}").read_text() == text for path, text in FILES.items())

    def lag(command, handler, port):
        clean()
        with node.start(*command) as process:
            time.sleep(3.3)
            with Server(handler, ("127.0.0.1", port)):
                return seconds(process.communicate)

    with Server(imds(OURS), ("127.0.0.1", PORT)), Server(their_imds, ("127.0.0.1", PORT + 1)):
        times = medians(lambda: job(ours, node.root), lambda: job(theirs, ""), before=clean)
        yield ratio("IMDS and ten files / cloud-init", *times, 0.45)
        clean()
        detail = f"cloud-init {megabytes(node, *theirs):.0f} MB"
        yield Result("its largest process", megabytes(node, *ours), "MB", 30, detail)
    detail = f"cloud-init {lag(theirs, their_imds, PORT + 1):.2f} s"
    yield Result("files written after a late IMDS", lag(ours, imds(OURS), PORT), "s", 0.3, detail)


if __name__ == "__main__":
    for result in inside(sys.argv[1]):
        print(json.dumps(result))
