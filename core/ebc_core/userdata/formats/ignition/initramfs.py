"""Finding what an Ignition config asks for that only an initramfs can do."""

from typing import Any

from ebc_core.runtime import log
from ebc_core.settings.tree import KeyPath, Table, lookup

REASON = "would need an initramfs, and this suite runs after it; set that up in the image"
# Where Fedora CoreOS and Flatcar, for which these configs are written, have their root.
_ROOT_DEVICES = [
    f"/dev/disk/by-{tag}/{name}" for tag in ("label", "partlabel") for name in ("root", "ROOT")
]


def needs(document: Table, source: str) -> list[tuple[KeyPath, str]]:
    """Return each such key, with any words that explain it.

    An entry that only describes the root is taken out of the document.
    """
    found: list[tuple[KeyPath, str]] = []
    if asks(document.get("kernelArguments")):
        found.append((("kernelArguments",), ""))
    made = set()
    for section, folder in (("raid", "/dev/md"), ("luks", "/dev/mapper")):
        for path, entry in _listed(document, section):
            made.add(f"{folder}/{entry.get('name')}")
            if asks(entry.get("cex")):
                found.append(((*path, "cex"), ""))
            members = entry.get("devices") if isinstance(entry.get("devices"), list) else []
            if any(device in _ROOT_DEVICES for device in (entry.get("device"), *(members or ()))):
                found.append((path, ", on the root,"))
    for path, entry in _listed(document, "filesystems"):
        mount = entry["mount"] if isinstance(entry.get("mount"), dict) else entry
        is_root = entry.get("name") == "root" or entry.get("path") == "/"
        is_labelled_so = mount.get("label") in ("root", "ROOT") and not entry.get("path")
        if not (is_root or is_labelled_so or mount.get("device") in _ROOT_DEVICES):
            continue
        is_replaced = mount.get("wipeFilesystem") or mount.get("create") is not None
        if is_replaced or str(mount.get("device")) in made:
            found.append((path, ", the root,"))
        else:
            log.advise(f"{source}: storage.filesystems[{path[-1]}]: the root is used as it is")
            entry.clear()
    return found


def _listed(document: Table, section: str) -> list[tuple[KeyPath, Table]]:
    """Return the entries of a list under `storage`, whose shape may not have been checked yet."""
    entries = lookup(document, "storage", section)
    numbered = enumerate(entries if isinstance(entries, list) else ())
    return [(("storage", section, n), entry) for n, entry in numbered if isinstance(entry, dict)]


def asks(value: Any) -> bool:
    """Tell whether a value holds anything but blanks and false."""
    return any(map(asks, value.values())) if isinstance(value, dict) else bool(value)
