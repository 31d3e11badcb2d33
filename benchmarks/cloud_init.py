"""Facts, a key and ten files from IMDS, beside Debian 13's cloud-init. Needs root.

cloud-init changes the system that it runs on, so both run in private namespaces, chrooted into an
overlay of this machine whose changes go to a tmpfs.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import _units
from benchmarks._measure import Result, as_installed, beside_a_peer, megabytes, seconds
from support.credentials import KEY
from support.node import REPOSITORY, Node
from support.servers import Server
from system.rig import peers

PORT = 8169
OURS_TO_CLEAN = ("srv", "var", "run")
KEYS = "/root/.ssh/authorized_keys"
FILES = {f"/srv/bench/{n}.conf": f"setting = {n}" for n in range(10)}
OURS = "".join(f'settings.provision.files."{p}".contents = "{text}"\n' for p, text in FILES.items())
OURS += 'settings.provision.ssh.root-keys = "allow"\n'
THEIRS = "#cloud-config\n" + json.dumps(
    {"write_files": [{"path": p, "content": t} for p, t in FILES.items()]}
)
IDENTITY = {"instanceId": "i-0abc", "instanceType": "t3.small", "privateIp": "192.0.2.7"}
IDENTITY |= {"region": "eu-west-1", "availabilityZone": "eu-west-1a"}
PAGES = {
    "api/token": "token",
    "dynamic/instance-identity": "document",
    "dynamic/instance-identity/document": json.dumps(IDENTITY),
    "meta-data": "instance-id\ninstance-type\nlocal-hostname\nlocal-ipv4\nplacement/\npublic-keys/",
    "meta-data/instance-id": "i-0abc",
    "meta-data/instance-type": "t3.small",
    "meta-data/local-hostname": "web-1",
    "meta-data/local-ipv4": "192.0.2.7",
    "meta-data/placement": "availability-zone",
    "meta-data/placement/availability-zone": "eu-west-1a",
    "meta-data/public-keys": "0=owner",
    "meta-data/public-keys/0/openssh-key": KEY,
}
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
    "cloud_init_modules": ["write_files", "ssh"],
    "disable_root": False,
    "ssh_deletekeys": False,
    "ssh_genkeytypes": [],
    "system_info": {"distro": "debian"},
}
FLOOR = (
    *("sh", "-ec"),
    f"{sys.executable} -c 'import http.client, json, tomllib, typing, msgspec' & "
    f"{sys.executable} -c 'import hashlib, json, socket, typing, msgspec'; wait $!",
)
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
    python = as_installed(scratch)
    (scratch / "overlay").mkdir()
    private = ("unshare", "--mount", "--net", "--uts", "--pid", "--fork", "sh", "-ec", ENTER)
    folders = peers.cloud_init() / "usr/lib/python3/dist-packages", peers.cloud_init_libraries()
    cloud_init = ":".join(map(str, folders))
    command = (*private, scratch / "overlay", REPOSITORY, python, cloud_init)
    for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines():
        yield Result(*json.loads(line))


def imds(user_data):
    """Both get the same facts. cloud-init also asks without a token, so none is required."""
    pages = PAGES | {"user-data": user_data}

    def handle(request):
        page = pages.get(request.path.split("/", 2)[-1].rstrip("/"))
        return (404, "") if page is None else (200, page)

    return handle


def inside(cloud_init):
    assert os.getpid() == 1, "this must run in the private namespaces"
    Path("/etc/cloud").mkdir(exist_ok=True)
    Path("/etc/cloud/cloud.cfg").write_text(json.dumps(CLOUD_CFG))
    del os.environ["PYTHONPATH"]
    node = Node("/srv/node")
    node.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = f"http://127.0.0.1:{PORT}"
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\n")
    (node / "/root").mkdir()
    # As the packages and their units do it.
    links = node / "/usr/share/early-boot-config/data-providers.d"
    links.mkdir(parents=True)
    for link in (REPOSITORY / "data-providers.d/aws").iterdir():
        (links / link.name).symlink_to(Path(sys.executable).with_name(link.resolve().name))
    ours = ("sh", "-ec", _units.side_by_side(node.root))
    theirs = ("env", f"PYTHONPATH={cloud_init}", sys.executable, "-m", "cloudinit.cmd.main", "init")

    def clean():
        for name in (
            "/var/lib/cloud",
            "/run/cloud-init",
            "/srv/bench",
            *(node / x for x in OURS_TO_CLEAN),
        ):
            shutil.rmtree(name, ignore_errors=True)
        for root in ("", node.root):
            Path(f"{root}{KEYS}").unlink(missing_ok=True)

    def job(command, root):
        node.run(*command)
        assert all(Path(f"{root}{path}").read_text() == text for path, text in FILES.items())
        assert KEY in Path(f"{root}{KEYS}").read_text()

    def lag(command, handler, port):
        clean()
        with node.start(*command) as process:
            time.sleep(3.3)
            with Server(handler, ("127.0.0.1", port)):
                return seconds(process.communicate)

    with Server(imds(OURS), ("127.0.0.1", PORT)), Server(imds(THEIRS), ("127.0.0.1", PORT + 1)):
        jobs = lambda: job(ours, node.root), lambda: job(theirs, ""), lambda: node.run(*FLOOR)
        yield from beside_a_peer(
            "IMDS, a key and ten files / cloud-init", *jobs, 0.35, before=clean
        )
        clean()
        detail = f"cloud-init {megabytes(node, *theirs):.0f} MB"
        yield Result("its largest process", megabytes(node, *ours), "MB", 30, detail)
    detail = f"cloud-init {lag(theirs, imds(THEIRS), PORT + 1):.2f} s"
    yield Result("files written after a late IMDS", lag(ours, imds(OURS), PORT), "s", 0.3, detail)


if __name__ == "__main__":
    for result in inside(sys.argv[1]):
        print(json.dumps(result))
