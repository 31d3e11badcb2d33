"""The vendors' agents that an image may have. Each job is done by the agent or by us, not both."""

import os
import re

from ebc_core import state
from ebc_core.runtime import files, limits, log, node, unit_files
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup

GOOGLE = "Google's guest agent"
_GOOGLE_UNITS = (
    *("google-guest-agent.service", "google-guest-agent-manager.service"),
    "google-accounts-daemon.service",
)
# In the agent's order: the last file that has a key decides.
_GOOGLE_CONFIGS = [f"/etc/default/instance_configs.cfg{x}" for x in ("", ".distro", ".template")]
_NO_HOST_KEYS = (
    "# early-boot-config makes and publishes the SSH host keys.\n"
    "[InstanceSetup]\nset_host_keys = false\n"
)
_AZURE_PROVISIONED = "/var/lib/waagent/provisioned"


def ec2_links() -> str | None:
    """Name the program that configures EC2's further links and addresses, if the image has one."""
    if unit_files.is_usable("policy-routes@.service"):  # udev starts it.
        return "amazon-ec2-net-utils"
    return "nm-cloud-setup" if unit_files.is_enabled("nm-cloud-setup.service") else None


def google_has_accounts() -> bool:
    return _has_google() and _google_switch("accounts_daemon") is not False


def google_has_host_keys() -> bool:
    return _has_google() and _google_switch("set_host_keys") is not False


def take_host_keys_from_google() -> None:
    """Keep the agent from replacing the host keys that we have made, or that the settings give."""
    ssh = lookup(_settings(), "provision", "ssh")
    is_ours = lookup(ssh, "delete-host-keys") is not None or lookup(ssh, "host-keys")
    # The agent's package writes the first file with its defaults, so `true` there is no choice.
    is_chosen = _google_switch("set_host_keys", _GOOGLE_CONFIGS[1:]) is not None
    if is_ours and not is_chosen and _google_switch("set_host_keys") is not False:
        present = limits.read_node_file(path := _GOOGLE_CONFIGS[-1])
        text = (present + b"\n" if present else b"") + _NO_HOST_KEYS.encode()
        files.write(node.path(path), text, 0o644)
        log.info(f"{GOOGLE} is told in {path} to leave the SSH host keys alone")


def azure_provisions() -> bool:
    """Tell whether Azure's agent makes the admin user and checks in, since we make no accounts."""
    return _has_azure() and not _makes_accounts()


def take_provisioning_from_azure() -> None:
    """Tell the agent that this VM is provisioned. It then only runs extensions."""
    if not _makes_accounts():
        log.info("the default user is not enabled, so provisioning is left to Azure's agent")
        return
    path, uuid = node.path(_AZURE_PROVISIONED), node.dmi("product_uuid").lower()
    # The agent notices another VM's id by itself, and must: it then drops that VM's state.
    if not os.path.exists(path):
        files.make_directory(os.path.dirname(path), 0o700)
        files.write(path, uuid.encode())
        log.info("Azure's agent is told that this VM is provisioned")


def azure_has_resource_disk() -> bool:
    config = limits.read_node_file("/etc/waagent.conf") or b""
    said = re.findall(rb"(?m)^[ \t]*ResourceDisk\.Format[ \t]*=[ \t\"]*(\w)", config)
    return _has_azure() and b"".join(said[-1:]).lower() == b"y"


def _makes_accounts() -> bool:
    layers = (_settings(), _image())
    return any(lookup(each, "provision", "default-user", "enabled") for each in layers)


def _settings() -> Table:
    """Return the delivered settings or, after a failed gather, the image's."""
    return state.read_settings() or _image()


def _image() -> Table:
    from ebc_core.userdata.image_drop_ins import readable_drop_ins  # Slow to load.

    return merge(readable_drop_ins())


def _has_azure() -> bool:
    return any(map(unit_files.is_enabled, ("waagent.service", "walinuxagent.service")))


def _has_google() -> bool:
    return any(map(unit_files.is_enabled, _GOOGLE_UNITS))


def _google_switch(key: str, paths: list[str] = _GOOGLE_CONFIGS) -> bool | None:
    text = b"\n".join(limits.read_node_file(path) or b"" for path in paths)
    said = re.findall(rf"(?im)^[ \t]*{key}[ \t]*[=:][ \t\"]*(\w+)", text.decode(errors="replace"))
    return said[-1].lower() not in ("false", "f", "no", "n", "off", "0") if said else None
