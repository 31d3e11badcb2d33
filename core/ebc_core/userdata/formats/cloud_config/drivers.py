"""The key `drivers`: NVIDIA's drivers on Ubuntu."""

from ebc_core.userdata.formats.cloud_config.modules import Module, fields_of, is_for, piped, words
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

# With this answer the package links the kernel's modules, which the licence has to allow.
_ANSWER = "early-boot-config linux/nvidia/latelink boolean true\n"


def drivers(config: Fields, out: Translation) -> None:
    value = config["drivers"]
    nvidia = fields_of(config, "drivers", "nvidia")["nvidia"].fields("license_accepted", "version")
    if not nvidia["license_accepted"].flag():
        value.note("installs nothing without `license-accepted: true`")
    elif is_for(value, out, "ubuntu"):
        module, version = Module("drivers", value, out), nvidia["version"].text()
        module.install(["ubuntu-drivers-common"], unless="ubuntu-drivers")
        module.script(
            f"{piped(_ANSWER)} | debconf-set-selections",
            "export DEBIAN_FRONTEND=noninteractive",
            words("ubuntu-drivers", "install", "--gpgpu", f"nvidia:{version}".rstrip(":")),
        )


KEYS = {drivers: "drivers"}
