"""The files of a NoCloud seed, for `ebc-publish iso` and `early-boot-config try`."""

import hashlib
import json
import re
from collections.abc import Sequence

from ebc_core.logins import keys
from ebc_core.runtime import limits
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_core.schema.host import HOSTNAME_PATTERN


def contents(
    user_data: bytes, network_config: str | None, hostname: str | None, ssh_keys: Sequence[str]
) -> dict[str, bytes]:
    """Return each file by name. The instance id follows from all the rest, so a change is new."""
    # JSON's values are YAML's too, and keep a name such as `no` or `007` text.
    meta_data = ""
    if hostname is not None:
        if not re.fullmatch(HOSTNAME_PATTERN, hostname):
            raise BadUsage("--hostname has only letters, digits, hyphens and dots, as in web-1")
        meta_data += f"local-hostname: {json.dumps(hostname)}\n"
    if lines := list(dict.fromkeys(line for given in ssh_keys for line in _keys(given))):
        meta_data += f"public-keys: {json.dumps(lines, ensure_ascii=False)}\n"
    files = {"user-data": user_data}
    if network_config is not None:
        files["network-config"] = _network(network_config)
    digest = hashlib.sha256(user_data)
    if meta_data or network_config is not None:
        parts = (meta_data.encode(), *files.values())
        digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts))
    return {
        "meta-data": f"instance-id: iid-{digest.hexdigest()[:16]}\n{meta_data}".encode()
    } | files


def _keys(given: str) -> list[str]:
    """Return the public keys in a file, or the one that is given as itself."""
    if "PRIVATE KEY" in given or keys.parse(given):
        name, text = "--ssh-key", given
    else:
        name, text = given, _read(given).decode("utf-8-sig", errors="replace")
    lines = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            is_text = line.replace("\t", " ").isprintable()
            if fault := keys.key_fault(line) if is_text else "is not text; save it as UTF-8":
                raise Failure(f"{name}: line {number} {fault}")
            lines.append(line)
    if not lines:
        raise Failure(f"{name} holds no SSH key")
    return lines


def _network(path: str) -> bytes:
    from ebc_core.userdata.formats.network import document  # Slow to load.

    faults: list[Failure] = []
    document.check(data := _read(path), path, faults.append)
    if faults:
        raise Failure("\n".join(map(str, faults)))
    return data


def _read(path: str) -> bytes:
    if (data := limits.read_file(path)) is None:
        raise Failure(f"{path}: there is no such file")
    return data
