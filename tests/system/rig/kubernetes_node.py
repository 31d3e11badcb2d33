"""What makes the guest a Kubernetes node: containerd, kubelet, and images that need no registry."""

import hashlib
import io
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

from support.cluster import TOKEN
from support.node import REPOSITORY
from system.rig import cache
from system.rig.commands import run

ETCD_TAG = "3.5.16-0"
_RUNTIME = (
    *("containerd", "runc", "containernetworking-plugins", "catatonit", "busybox-static"),
    *("iptables", "libip4tc2", "libip6tc2", "libxtables12", "libnftnl11", "netbase"),
    *("libnetfilter-conntrack3", "libnfnetlink0"),
)
# Taken from this machine. Even the static programs of Kubernetes need the loader.
_LIBRARIES = (
    "/lib64/ld-linux-x86-64.so.2",
    *(f"/lib/x86_64-linux-gnu/lib{name}" for name in ("c.so.6", "m.so.6", "mnl.so.0")),
)
# With -icount the guest's clock counts its instructions, so kubeadm's time limits and the pods'
# probes hold as they are, however slow or busy this machine is.
MACHINE = ("-m", "3072", "-icount", "shift=0")
DATASTORE = "sqlite:///srv/datastore.db"
# One processor, no /boot/config for kubeadm to check, and no store of secrets or registry.
_SKIPPED = '"--ignore-preflight-errors=NumCPU,SystemVerification",'
_OFFLINE = {
    '.source = "aws-secretsmanager://kubernetes/example?key=token"': f' = "{TOKEN}"',
    '.source = "aws-secretsmanager://kubernetes/example?key=datastore"': f' = "{DATASTORE}"',
    '"init",': f'"init", {_SKIPPED}',
    '"join",': f'"join", {_SKIPPED}',
    "kind: ClusterConfiguration\n": "kind: ClusterConfiguration\ndns: {disabled: true}\n"
    f"etcd: {{local: {{imageTag: {ETCD_TAG}}}}}\n",
}
_FILES = Path(__file__).with_name("kubernetes-files")


def programs():
    return cache.conda("kubernetes-server=1.34", "kubernetes-client=1.34")


def version():
    return run(programs() / "kubeadm", "version", "--output=short").strip().partition("-")[0]


def example(changes):
    """The shipped example, with these changes and those that a guest with no internet needs."""
    text = (REPOSITORY / "examples/kubeadm/server.toml").read_text()
    text = re.sub(r"(?m)^kubernetesVersion: .*", f"kubernetesVersion: {version()}", text)
    text = re.sub(r"(?m)^source = .*\nhash = .*", 'source = "file:///srv/pod-network.yaml"', text)
    return changed(changed(text, _OFFLINE), changes)


def changed(text, changes):
    for old, new in changes.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def cached():
    """A folder to copy over the guest's root. Its images are in /srv/images.tar."""
    return cache.cached("kubernetes-node", Path(__file__).read_text(), _build)


def install(guest, folder):
    run("cp", "--archive", "--reflink=auto", f"{folder}/.", guest.root)
    shutil.copytree(_FILES, guest.root, dirs_exist_ok=True)
    guest.systemctl("enable", "containerd", "import-images", "kubelet", "systemd-networkd")
    guest.root_size = "8G"


def _build(root):
    debian = cache.unpacked(*_RUNTIME)
    for folder in ("usr/bin", "usr/sbin", "usr/lib"):
        shutil.copytree(debian / folder, root / folder, symlinks=True)
    (root / "usr/sbin/iptables").symlink_to("xtables-nft-multi")
    (root / "usr/sbin/ip6tables").symlink_to("xtables-nft-multi")
    for name in ("kubeadm", "kubectl", "kubelet"):
        shutil.copy(programs() / name, root / "usr/bin")
    images = _images(debian)
    (root / "srv/programs").mkdir(parents=True)
    for files in images.values():
        for place in [each for each in files if each.startswith("/usr/local/bin/")]:
            shutil.copy(files[place], root / "srv/programs")
            files[place] = os.devnull
    _write_archive(root / "srv/images.tar", images)


def _images(debian):
    """Each image's name, and its files: the place in the image, and the file here.

    Hashing the large programs would take minutes under emulation. So those in /usr/local/bin are
    empty in the archive, and the guest's import-images links them into the unpacked images.
    """
    etcd, tag = newer_etcd(), version()
    images = {
        f"{name}:{tag}": {f"/usr/local/bin/{name}": programs() / name}
        for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
    }
    # kube-proxy runs iptables, which needs its extensions and libraries.
    libraries = debian / "usr/lib/x86_64-linux-gnu"
    images[f"kube-proxy:{tag}"] |= {
        **{f"/{each.relative_to(debian)}": each for each in libraries.rglob("*.so*")},
        **{
            f"/usr/bin/{name}{job}": debian / "usr/sbin/xtables-nft-multi"
            for name in ("iptables", "ip6tables")
            for job in ("", "-save", "-restore")
        },
    }
    images[f"etcd:{ETCD_TAG}"] = {
        f"/usr/local/bin/{name}": etcd / "usr/bin" / name for name in ("etcd", "etcdctl")
    }
    for files in images.values():
        files |= {each: each for each in _LIBRARIES}
    images["pause:3.10.1"] = {"/pause": debian / "usr/bin/catatonit"}
    images["busybox:1"] = {"/usr/local/bin/busybox": debian / "bin/busybox"}
    return images


def newer_etcd():
    """Debian 13's. Debian 12's lacks the health endpoints that kubeadm probes."""
    packages = "etcd-server", "etcd-client"
    return cache.cached(
        "etcd-trixie",
        " ".join(packages),
        lambda folder: cache.unpack_from_debian13(folder, *packages),
    )


def _add(archive, name, data):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(data), 0o755
    archive.addfile(entry, io.BytesIO(data))


def _write_archive(path, images):
    """As `docker save` writes it, with one layer to an image and no compression."""
    manifest = []
    with tarfile.open(path, "w") as archive:
        for name, files in images.items():
            with tarfile.open(mode="w", fileobj=(layer := io.BytesIO())) as content:
                for place, source in files.items():
                    _add(content, place.lstrip("/"), Path(source).read_bytes())
            digest = hashlib.sha256(layer.getvalue()).hexdigest()
            entrypoint = ["/pause", "-P"] if "/pause" in files else None
            config = {
                "os": "linux",
                "architecture": "amd64",
                "config": {"Env": ["PATH=/usr/local/bin:/usr/bin"], "Entrypoint": entrypoint},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
            }
            _add(archive, f"{digest}.tar", layer.getvalue())
            _add(archive, f"{digest}.json", json.dumps(config).encode())
            manifest.append(
                {
                    "RepoTags": [f"registry.k8s.io/{name}"],
                    "Config": f"{digest}.json",
                    "Layers": [f"{digest}.tar"],
                }
            )
        _add(archive, "manifest.json", json.dumps(manifest).encode())
