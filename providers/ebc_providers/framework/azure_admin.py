"""The admin user of an Azure VM. IMDS has its name and keys, and only the disc its password."""

from ebc_core import state
from ebc_core.logins.passwd import Database
from ebc_core.runtime import log, plain_files
from ebc_core.settings import platform
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import instance
from ebc_providers.framework import earlier
from ebc_providers.framework.azure_disc import Disc
from ebc_providers.framework.facts import pick

_KEPT = ("instance-id", "admin", "users", "ssh-keys", "password-hash", "password-login")
_CREDENTIALS = ("ssh-authorized-keys", "ssh-import-ids", "password-hash")


def login(found: Table, document: Table, disc: Disc | None) -> Table:
    """Return the facts about the admin user's login, beyond its keys in `found`."""
    if not (disc or "users" in found or "ssh-keys" in found):
        # Azure does not provision a VM that is restored, or made from a specialized disk. So that
        # stays the same instance, or it would lose every login.
        before = earlier.facts("azure", on_any_machine=True).get("platform", {})
        return {name: before[name] for name in _KEPT if name in before}
    admin = next(iter(found.get("users", ())), "")
    said = pick(document, "compute.osProfile.disablePasswordAuthentication")
    by_password = str(said).lower() == "false" if said not in (None, "") else None
    if disc is None:
        hashed = _earlier_hash(admin, found.get("instance-id", ""), bool(by_password))
    elif password := disc.password():
        from ebc_providers.framework import passwords  # Slow to load, and most VMs have none.

        hashed = passwords.hashed(password, found.get("instance-id", ""))
    else:
        hashed = None
    if by_password is None:
        by_password = disc is not None and disc.allows_passwords()
    if by_password and not hashed and disc is None:
        log.warn("the admin user's password is not set, since the provisioning disc is not mounted")
    facts = {
        "admin": admin,
        "password-hash": hashed,
        "password-login": by_password and bool(hashed),
    }
    return {name: value for name, value in facts.items() if value}


def lockout() -> str | None:
    """Return a warning if the admin's password did not arrive, and there is no other login."""
    settings = state.read_settings() or {}
    facts = platform.read(settings.get("platform"))
    accounts = [user for _, user in entries(settings, "provision", "users")]
    accounts.append(lookup(settings, "provision", "default-user"))
    has_own = any(lookup(each, key) for each in accounts for key in _CREDENTIALS)
    has_keys = facts.ssh_keys or any(facts.users.values())
    if facts.admin and not (has_own or has_keys or facts.password_hash):
        return "nobody can log in: the admin user has no SSH key, and its password was not read"
    return None


def _earlier_hash(admin: str, instance_id: str, is_needed: bool) -> str | None:
    """Return the hash that this VM has had. After `reset` or cloud-init, /etc/shadow has it."""
    before = earlier.facts("azure").get("platform")
    if (hashed := platform.read(before).password_hash) or not is_needed:
        return hashed
    known = instance.known()
    if not (before or (known and instance_id.lower() in map(str.lower, known.ids.values()))):
        return None  # On a new VM, that password is from the image's build.
    row = Database("shadow", plain_files).rows.get(admin)
    return row[1] if row and row[1].startswith("$") else None
