"""A TPM for a guest, emulated by swtpm."""

import subprocess
from contextlib import contextmanager

from support.node import wait_for


@contextmanager
def tpm(folder):
    """QEMU's arguments for a TPM whose state lasts in `folder`."""
    folder.mkdir(exist_ok=True)
    (socket := folder / "socket").unlink(missing_ok=True)
    command = ["swtpm", "socket", "--tpm2", f"--tpmstate=dir={folder}"]
    with subprocess.Popen([*command, f"--ctrl=type=unixio,path={socket}"]) as process:
        try:
            wait_for(socket.exists)
            yield [
                *("-chardev", f"socket,id=swtpm,path={socket}"),
                *("-tpmdev", "emulator,id=tpm,chardev=swtpm", "-device", "tpm-tis,tpmdev=tpm"),
            ]
        finally:
            process.kill()
