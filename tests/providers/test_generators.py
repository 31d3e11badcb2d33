"""User data in the shapes that other tools generate, booted from a seed under a scratch root."""

import base64
import gzip
import json
import os

import pytest

from support.cloud_config import HASH
from support.credentials import KEY
from support.node import REPOSITORY
from support.platforms import PLATFORMS, URL
from support.seeds import MEDIA, write_files

pytestmark = pytest.mark.slow

MAC = "52:54:00:12:34:56"
META_DATA = "instance-id: i-1\nlocal-hostname: box\n"


@pytest.fixture
def image(node):
    """A Debian image with the package -cloud, whose accounts are already there."""
    ids = f"{os.getuid()}:{os.getgid()}"
    names = ("root", "debian", "ubuntu", "lima", "pi")
    node.write("/etc/passwd", "".join(f"{n}:x:{ids}::/home/{n}:/bin/bash\n" for n in names))
    node.write("/etc/shadow", "".join(f"{n}:*:1::::::\n" for n in names))
    node.write("/etc/group", f"root:x:{os.getgid()}:\nsudo:x:27:\n")
    node.write("/etc/os-release", "ID=debian\nVERSION_ID=12\nVERSION_CODENAME=bookworm\n")
    node.write("/usr/share/zoneinfo/Europe/Oslo", "TZif")
    node.write("/bin/bash", "", 0o755)
    node.write("/usr/lib/systemd/system/systemd-networkd.service", "[Install]\nWantedBy=a.target\n")
    cloud = (REPOSITORY / "packaging/user-data.d/10-cloud.toml").read_text()
    node.write("/usr/lib/early-boot-config/user-data.d/10-cloud.toml", cloud)
    return node


def boot(node, user_data, meta_data=META_DATA, **others):
    """Boot from a seed, insist that nothing was left out, and give `provision`."""
    files = {name.replace("_", "-"): text for name, text in others.items()}
    write_files(node, f"{MEDIA}/cidata", {"user-data": user_data, "meta-data": meta_data} | files)
    said = node.ebc("--variant", "nocloud", "boot").stderr
    assert node.ebc("status", "--strict", code=None).returncode == 0, said
    return node.settings()["provision"]


def scripts(provision):
    return [command.get("script", "") for _, command in sorted(provision["commands"].items())]


def keys_of(node, user):
    return (node / f"/home/{user}/.ssh/authorized_keys").read_text()


def test_vagrant(image):
    """Its envelope starts with Content-ID, and ends with a boundary that does not close."""
    parts = (
        ("cloud-config", "", "write_files: [{path: /etc/app, content: one}]\n"),
        ("x-shellscript", 'Content-Disposition: attachment; filename="up.sh"\n', "#!/bin/sh\nup"),
    )
    text = "Content-ID: <1@a.local>\nContent-Type: multipart/mixed; boundary=Boundary_a\n"
    text += "MIME-Version: 1.0\n\n--Boundary_a\n"
    for kind, header, body in parts:
        text += f"Content-ID: <2@b.local>\nContent-Type: text/{kind}\n{header}\n{body}"
        text += "\n--Boundary_a\n"
    assert scripts(boot(image, text, "---\ninstance-id: i-0a1b\n")) == ["#!/bin/sh\nup"]
    assert (image / "/etc/app").read_text() == "one"
    assert "status: done" in image.run("ebc-cloud-init", "status", "--wait").stdout


def test_cluster_api_for_oracle(image, serve):
    oracle = PLATFORMS["oracle"]
    template = (
        "## template: jinja\n#cloud-config\nwrite_files:\n- path: /etc/join.yaml\n  content: |\n"
        """    provider-id: oci://{{ ds["id"] }}\n"""
        """    name: '{{ ds.meta_data["local_hostname"] }}'\n"""
    )
    image.dmi(**oracle.dmi)
    image.ebc(
        "--variant", "oracle", "boot", env={URL: serve(oracle.service(template.encode())).url}
    )
    written = (image / "/etc/join.yaml").read_text()
    assert written == "provider-id: oci://ocid1.instance\nname: 'web'\n"


def test_the_eks_module(image):
    """A script may lack its #! line, and one part is for the node's own agent."""
    parts = (
        ("text/x-shellscript", "export USE_MAX_PODS=false\n"),
        ("application/node.eks.aws", "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"),
        ('text/x-shellscript; charset="us-ascii"', "#!/bin/bash\n/etc/eks/bootstrap.sh a\n"),
    )
    text = 'Content-Type: multipart/mixed; boundary="//"\nMIME-Version: 1.0\r\n\r\n'
    for kind, body in parts:
        text += f"--//\r\nContent-Transfer-Encoding: 7bit\r\nContent-Type: {kind}\r\n"
        text += f"Mime-Version: 1.0\r\n\r\n{body}\r\n"
    assert scripts(boot(image, text + "--//--\r\n")) == [f"#!/bin/sh\n{parts[0][1]}", parts[2][1]]


@pytest.mark.parametrize("growth", ["", 'growpart:\n  devices: ["/var"]'], ids=["usual", "microos"])
def test_hetzner_k3s(image, growth):
    packed = base64.b64encode(gzip.compress(b"[Socket]\nListenStream=2222\n")).decode()
    provision = boot(
        image,
        f"#cloud-config\npreserve_hostname: true\n\n{growth}\n\nwrite_files:\n"
        "- content: |\n    true\n  path: /etc/growroot-disabled\n\n\n"
        f"- content: |\n    {packed}\n  path: /etc/systemd/system/ssh.socket.d/listen.conf\n"
        "  encoding: gzip+base64\n\npackages: ['fail2ban', 'wireguard']\n\nruncmd:\n"
        '- hostnamectl set-hostname $(cat /name)\n- echo "nameserver 192.0.2.1" > /etc/k8s.conf\n'
        "- |\n  first\n  second",
    )
    assert "2222" in (image / "/etc/systemd/system/ssh.socket.d/listen.conf").read_text()
    assert "grow" not in image.run("ebc-apply", "--phase", "disks", "--dry-run").stdout
    assert list(provision["packages"]["install"]) == ["fail2ban", "wireguard"]
    assert "first\nsecond" in scripts(provision)[-1]
    assert not (image / "/etc/hostname").exists()


def test_multipass(image):
    """The key that it logs in with is in the vendor data, and its user data is an empty table."""
    vendor = {
        "growpart": {"mode": "auto", "devices": ["/"], "ignore_growroot_disabled": False},
        "users": ["default"],
        "manage_etc_hosts": True,
        "ssh_authorized_keys": [KEY],
        "timezone": "Europe/Oslo",
        "system_info": {"default_user": {"name": "ubuntu"}},
        "packages": ["pollinate"],
        "write_files": [{"path": "/etc/pollinate/add-user-agent", "content": "multipass/a\n"}],
    }
    link = {"match": {"macaddress": MAC}, "dhcp4": True, "dhcp-identifier": "mac"}
    extra = link | {"match": {"macaddress": "52:54:00:00:00:02"}, "optional": True}
    links = {
        "eth0": link | {"set-name": "eth0"},
        "eth1": extra | {"set-name": "eth1", "dhcp4-overrides": {"route-metric": 200}},
    }
    boot(
        image,
        "#cloud-config\n{}\n",
        f"#cloud-config\n{META_DATA}cloud-name: multipass\n",
        vendor_data=f"#cloud-config\n{json.dumps(vendor)}\n",
        network_config=f"#cloud-config\n{json.dumps({'version': '2', 'ethernets': links})}\n",
    )
    assert KEY in keys_of(image, "ubuntu")
    assert (image / "/var/lib/cloud/instance/boot-finished").exists()
    assert "box" in (image / "/etc/hosts").read_text()
    assert len(list((image / "/etc/systemd/network").glob("*.network"))) == 2


def test_lima(image):
    """Each start has a new instance id, and what has changed since the last is applied."""
    network = (
        f"version: 2\nethernets:\n  eth0:\n    match: {{macaddress: '{MAC}'}}\n    dhcp4: true\n"
        "    set-name: eth0\n    dhcp4-overrides: {route-metric: 200}\n    dhcp-identifier: mac\n"
        "    nameservers: {addresses: [192.168.5.3]}\n"
    )
    for start in ("1", "2"):
        provision = boot(
            image,
            "#cloud-config\n# vim:syntax=yaml\ngrowpart: {mode: auto, devices: ['/']}\n"
            'mounts:\n- [mount0, /Users/a b, 9p, "ro,trans=virtio,msize=131072,nofail", "0", "0"]\n'
            f'timezone: Europe/Oslo\nusers:\n  - name: "lima"\n    uid: "{os.getuid()}"\n'
            '    gecos: "A B"\n    homedir: "/home/lima"\n    shell: /bin/bash\n'
            "    sudo: ALL=(ALL) NOPASSWD:ALL\n    lock_passwd: true\n"
            f'    ssh-authorized-keys:\n      - "{KEY}"\n'
            f"write_files:\n - content: |\n      #!/bin/sh\n      exec start {start}\n"
            "   owner: root:root\n   path: /var/lib/cloud/scripts/per-boot/00-lima.boot.sh\n"
            "   permissions: '0755'\nmanage_resolv_conf: true\n"
            "resolv_conf:\n  nameservers:\n  - 192.168.5.3\nbootcmd:\n- |\n  true\n",
            f"instance-id: iid-{start}\nlocal-hostname: lima-default\n",
            network_config=network,
        )
        script = image / "/var/lib/cloud/scripts/per-boot/00-lima.boot.sh"
        assert provision["script-folders"] and script.read_text().endswith(f"start {start}\n")
    assert KEY in keys_of(image, "lima")
    assert provision["mounts"]["/Users/a b"]["device"] == "mount0"


def test_raspberry_pi_imager(image):
    """The seed is on the boot partition, which the image's cloud.cfg.d names."""
    image.write(
        "/proc/cmdline", "rootwait cfg80211.ieee80211_regdom=NO ds=nocloud;i=rpi-imager-1\n"
    )
    image.write(
        "/etc/cloud/cloud.cfg.d/99_raspberry-pi.cfg",
        "datasource_list: [NoCloud, None]\n"
        "datasource:\n  NoCloud:\n    seedfrom: file:///boot/firmware\n",
    )
    image.write("/usr/sbin/netplan", "", 0o755)
    image.write("/usr/bin/raspi-config", "", 0o755)
    seed = {
        "meta-data": "instance-id: rpi-imager-1\n",
        "user-data": "#cloud-config\nmanage_resolv_conf: false\n\nhostname: kitchen\n"
        "manage_etc_hosts: true\npackages:\n- avahi-daemon\n"
        'apt:\n  preserve_sources_list: true\n  conf: |\n    Acquire { Check-Date "false"; };\n'
        'timezone: Europe/Oslo\nkeyboard:\n  model: pc105\n  layout: "no"\n'
        f'user:\n  name: pi\n  shell: /bin/bash\n  lock_passwd: false\n  passwd: "{HASH}"\n'
        f'  ssh_authorized_keys:\n    - "{KEY}"\n  sudo: null\nssh_pwauth: false\n'
        "rpi:\n  enable_usb_gadget: true\n  interfaces:\n    i2c: true\n    onewire: true\n"
        "    serial:\n      console: false\n      hardware: true\n"
        "runcmd:\n  - [ systemctl, enable, --now, ssh ]\n",
        "network-config": "network:\n  version: 2\n  ethernets:\n"
        "    eth0: {dhcp4: true, dhcp6: true, optional: true}\n  wifis:\n    wlan0:\n"
        '      dhcp4: true\n      regulatory-domain: "NO"\n      optional: true\n'
        f'      access-points:\n        "Home":\n          password: "{"ab" * 32}"\n',
    }
    write_files(image, "/boot/firmware", seed)
    said = image.ebc("--variant", "nocloud", "boot").stderr
    assert image.ebc("status", "--strict", code=None).returncode == 0, said
    provision = image.settings()["provision"]
    assert KEY in keys_of(image, "pi") and "sudo:x:27:pi" in (image / "/etc/group").read_text()
    assert (image / "/etc/hostname").read_text() == "kitchen\n"
    assert "do_i2c" in json.dumps(provision["commands"])
    assert any("Home" in path.read_text() for path in (image / "/etc/netplan").iterdir())
