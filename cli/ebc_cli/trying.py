"""The flags of `try`. Its code is in the workstation's package, and not in an image."""

from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

import click

from ebc_core.runtime import node, options
from ebc_core.runtime.errors import Failure

_FILE = click.Path(exists=True, dir_okay=False)
_TIMEOUT = "900"


@click.command("try")
@click.argument("image", type=_FILE)
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True))
@click.option("--run", metavar="COMMAND", help="Then run this as root, and exit as it does.")
@click.option("--shell", is_flag=True, help="Then open root's shell, also after a failure.")
@click.option("--reboot", is_flag=True, help="Try a second boot too, before --run or --shell.")
@click.option("--offline", is_flag=True, help="Cut the guest off from the network and this host.")
@click.option("--timeout", metavar="SECONDS", help=f"The most for each boot (default {_TIMEOUT}).")
@options.seed
@click.option(
    "--memory",
    type=click.IntRange(128, 1 << 22),
    default=2048,
    metavar="MIB",
    help="The guest's memory (default 2048).",
)
@click.option(
    "--disk-size",
    type=click.IntRange(0, 1 << 16),
    default=10,
    metavar="GIB",
    help="Grow a smaller disk to this size (default 10).",
)
@click.option("--nvme", is_flag=True, help="Attach the disk by NVMe, and not by virtio.")
@click.option("--no-kvm", is_flag=True, help="Emulate the processor, even where there is KVM.")
@click.option(
    "--firmware",
    type=click.Choice(["bios", "uefi"], case_sensitive=False),
    help="The default is bios if the disk's first sector has boot code.",
)
@click.option("--kernel", type=_FILE, help="Boot this kernel, for an image with no boot loader.")
@click.option("--initrd", type=_FILE, help="The initramfs for --kernel.")
@click.option("--append", metavar="WORDS", help="Arguments for --kernel, such as root=/dev/vda1.")
@options.files_dir
@options.identity
@options.common
def try_image(timeout: str | None, **flags: Any) -> None:
    """Boot a copy of IMAGE in QEMU, with FILES as its user data.

    IMAGE is a qcow2 or raw disk with our packages, and is never changed. This shows each step, and
    ends with who can log in, the verdict and the time. It needs no root, and exits as status does
    in the guest. FILES are layered in the order given; - is stdin.
    """
    if not PathFinder.find_spec("ebc_publish"):
        raise Failure("try is for a workstation; install the package early-boot-config-publish")
    # The flag may stand before the subcommand. Its variable is the providers'.
    given = click.get_current_context().meta.get("--timeout") if timeout is None else timeout
    limit = node.seconds(_TIMEOUT if given is None else given)
    raise SystemExit(import_module("ebc_publish.trial.command").try_image(limit=limit, **flags))
