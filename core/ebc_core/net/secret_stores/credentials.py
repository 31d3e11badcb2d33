"""systemd credentials: those of our unit, of the system, and in the image's credential stores."""

import os
import subprocess
import time

from ebc_core.net.secret_stores.replies import Ask
from ebc_core.net.secret_urls import Reference
from ebc_core.runtime import limits, node, tools
from ebc_core.runtime.errors import Failure

# The first is for `rerun`, which runs outside the unit that has loaded the credential.
_PLAIN = (
    *("/run/credentials/ebc-apply.service", "/run/credentials/@system"),
    *("/etc/credstore", "/run/credstore", "/usr/lib/credstore"),
)
_ENCRYPTED = ("/run/credentials/@encrypted", *(f"{each}.encrypted" for each in _PLAIN[2:]))
_SECONDS_FOR_THE_TPM = 30


def read(reference: Reference, _: Ask) -> bytes:
    if (value := find(reference.name)) is None:
        raise Failure(
            "there is no such credential; put it in /etc/credstore or /etc/credstore.encrypted, or "
            "pass it to the system. An include sees the system's only if early-boot-config.service "
            f"has LoadCredential={reference.name}"
        )
    return value


def find(name: str) -> bytes | None:
    """Return a credential's value, decrypted if need be, or None if there is none."""
    own = os.environ.get("CREDENTIALS_DIRECTORY")
    if own and (value := limits.read_file(f"{own}/{name}")) is not None:
        return value
    for folder in (*_PLAIN, *_ENCRYPTED):
        if (value := limits.read_node_file(f"{folder}/{name}")) is not None:
            return decrypted(name, value) if folder in _ENCRYPTED else value
    return None


def decrypted(name: str, sealed: bytes) -> bytes:
    if not (program := tools.find("systemd-creds")):
        raise Failure("the credential is encrypted, which needs systemd-creds of systemd 250")
    _wait_for_the_tpm()
    host_key = {"SYSTEMD_CREDENTIAL_SECRET": node.path("/var/lib/systemd/credential.secret")}
    try:  # Not `tools.run`, whose text would lose a carriage return.
        done = subprocess.run(
            [program, "decrypt", f"--name={name}", "-", "-"],
            input=sealed,
            capture_output=True,
            env=os.environ | host_key,
            timeout=node.timeout(),
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"systemd-creds did not finish in {node.timeout():g} s") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Failure(f"systemd-creds cannot decrypt it on this machine: {reason}")
    return done.stdout


def _wait_for_the_tpm() -> None:
    """Wait for a TPM that the firmware announces. At boot, its driver may still be loading."""
    end = time.monotonic() + min(_SECONDS_FOR_THE_TPM, node.timeout() / 3)
    is_expected = node.is_live() and os.path.exists("/sys/firmware/acpi/tables/TPM2")
    while is_expected and not os.path.exists("/dev/tpmrm0") and time.monotonic() < end:
        time.sleep(0.1)
