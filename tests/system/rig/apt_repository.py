"""A signed apt repository with two small packages, and a keyserver's answer beside it."""

import hashlib
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from system.rig.commands import run

_UNIT = "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
_POSTINST = "#!/bin/sh\nid greeter || useradd --system greeter\ntouch /run/reboot-required\n"


class AptRepository(NamedTuple):
    files: dict[str, bytes]  # By the path under the repository's URL. The suite is "./".
    key: str
    fingerprint: str


def build(folder):
    """`greeter`, in versions 1.0 and 2.0, brings a user, a unit and a conffile.

    It asks for a reboot. `pks/lookup` has the signing key and a stranger's.
    """
    served = folder / "served"
    served.mkdir(parents=True)
    index = "".join(_package(folder, served, version) for version in ("1.0", "2.0")).encode()
    (served / "Packages").write_bytes(index)
    digest = f"{hashlib.sha256(index).hexdigest()} {len(index)} Packages"
    (served / "Release").write_text(f"Date: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n {digest}\n")
    with tempfile.TemporaryDirectory() as home:  # A short path, for the agent's socket.
        gpg = ("gpg", "--homedir", home, "--batch", "--faked-system-time=20260101T000000!")
        try:
            for name in ("stranger", "signer"):
                run(*gpg, "--passphrase=", "--quick-gen-key", name, "ed25519", "sign", "never")
            signed = ("--output", served / "InRelease", "--clearsign", served / "Release")
            run(*gpg, "--local-user=signer", *signed)
            key, both = (run(*gpg, "--armor", "--export", *who) for who in (["signer"], []))
            listing = run(*gpg, "--with-colons", "--list-keys", "signer")
        finally:
            run("gpgconf", "--homedir", home, "--kill", "gpg-agent")
    files = {path.name: path.read_bytes() for path in served.iterdir()}
    fingerprint = re.search(r"fpr:+(\w+)", listing)[1]
    return AptRepository(files | {"pks/lookup": both.encode()}, key, fingerprint)


def _package(folder: Path, served: Path, version: str) -> str:
    control = f"Package: greeter\nVersion: {version}\nArchitecture: all\n"
    control += "Maintainer: early-boot-config\nDescription: a test\n"
    contents = {
        "DEBIAN/control": control,
        "DEBIAN/conffiles": "/etc/greeter.conf\n",
        "DEBIAN/postinst": _POSTINST,
        "etc/greeter.conf": "from the package\n",
        "usr/bin/greeter": f"#!/bin/sh\necho greeter {version}\n",
        "usr/lib/systemd/system/greeter.service": _UNIT,
    }
    for name, text in contents.items():
        (path := folder / version / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    run("dpkg-deb", "--build", folder / version, archive := served / f"greeter_{version}.deb")
    data = archive.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    return f"{control}Filename: ./{archive.name}\nSize: {len(data)}\nSHA256: {digest}\n\n"
