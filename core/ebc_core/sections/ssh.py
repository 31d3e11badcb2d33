"""`provision.ssh`: the SSH server."""

from typing import Literal

from ebc_core.logins.keys import private_key_fault
from ebc_core.schema.base import Closed
from ebc_core.schema.provision import Provision, invalid, place

PHASE = "files"
ENTRIES = ("ssh.host-keys",)

KeyType = Literal["ed25519", "ecdsa", "rsa"]


class HostKey(Closed, frozen=True):
    private: str
    """The private key, as ssh-keygen writes it, without a passphrase."""
    public: str | None = None
    """The public key. The default is to derive it from the private one."""
    certificate: str | None = None
    """A certificate for the key, signed by your SSH authority."""

    def __post_init__(self) -> None:
        if "PRIVATE KEY-----" not in self.private:
            raise ValueError("private must be the text of a private key file")


class Ssh(Closed, frozen=True):
    password_login: bool | Literal["if-asked"] | None = None
    """Whether sshd accepts passwords. With if-asked it does not, unless a file in the settings or
    the image's AuthenticationMethods asks for them. The default is the image's choice."""
    root_keys: Literal["allow", "refuse"] | None = None
    """Give root the keys of the platform and of `default-user`. With refuse, they only print which
    user to log in as."""
    host_keys: dict[KeyType, HostKey] = {}
    """The server's own keys, by type: ed25519, ecdsa or rsa."""
    host_key_types: list[KeyType] | None = None
    """The types to generate when missing. The default is all three, or none with `host-keys`."""
    delete_host_keys: bool = False
    """Remove the host keys that came with the image. A machine in service keeps its own."""


class Keys(Closed, frozen=True):
    ssh: Ssh | None = None
    """The SSH server's password login and host keys."""


def check_new(provision: Provision) -> None:
    """Refuse a host key that sshd could not load."""
    for kind, key in provision.ssh.host_keys.items() if provision.ssh else ():
        if fault := private_key_fault(key.private):
            path = ("ssh", "host-keys", kind, "private")
            raise invalid(f"{place(*path)} {fault}", path)
