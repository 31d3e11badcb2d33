"""The settings under `provision` for the host's names, clock, language, trust and SSH server."""

import re
from typing import Annotated, Literal

from ebc_core.schema.base import Closed, matching
from ebc_core.schema.host import Hostname

CERTIFICATE_PATTERN = r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----"
TIMEZONE_PATTERN = r"[\w+-]+(?:/[\w+-]+)*"

Timezone = Annotated[str, matching(TIMEZONE_PATTERN, "a time zone, such as Europe/Oslo")]
Locale = Annotated[str, matching(r"\w[\w.@-]*", "a locale, such as en_US.UTF-8")]
Host = Annotated[str, matching(r"[\w:][\w.:%-]*", "one host name or address")]
KeyType = Literal["ed25519", "ecdsa", "rsa"]


class HostNames(Closed, frozen=True):
    short: Hostname | None = None
    """The name without a domain. The default is the first label of `fqdn`."""
    fqdn: Hostname | None = None
    """The name with its domain."""
    prefer_fqdn: bool | None = None
    """Whether /etc/hostname gets the full name. The default is true only on Red Hat's family."""


class Hosts(Closed, frozen=True):
    entries: dict[str, list[Host]] = {}
    """The names of each IP address."""
    own_name: bool = False
    """Add a line that resolves the host's own names to a loopback address."""
    replace: bool = False
    """Drop the image's lines, and start from the usual ones for localhost."""

    def __post_init__(self) -> None:
        for address in self.entries:
            import ipaddress  # Slow to load, and seldom needed.

            try:
                ipaddress.ip_address(address)
                if not re.fullmatch(r"[^%]+(%[\w.-]+)?", address):  # A zone could be any text.
                    raise ValueError
            except ValueError:
                raise ValueError(
                    'each key of entries must be an IP address, as in "192.0.2.7" = ["db"]'
                ) from None


class CaCertificates(Closed, frozen=True):
    trusted: list[str] = []
    """Certificates to trust, as PEM text."""
    remove_defaults: bool = False
    """Stop trusting the authorities that the distribution ships."""

    def __post_init__(self) -> None:
        for text in self.trusted:
            if "-----BEGIN CERTIFICATE-----" not in text or "PRIVATE KEY-----" in text:
                raise ValueError("each item of trusted must be PEM certificates, without a key")
            if len(re.findall(CERTIFICATE_PATTERN, text)) != text.count(
                "-----BEGIN CERTIFICATE-----"
            ):
                raise ValueError("a certificate in trusted is cut short or garbled")


class Ntp(Closed, frozen=True):
    servers: list[Host] = []
    """Time servers. Without servers or pools, the image's own stay."""
    pools: list[Host] = []
    """Names that each stand for several time servers."""
    client: Literal["auto", "chrony", "systemd-timesyncd"] = "auto"
    """The program to configure. With auto it is chrony, if the image has that."""
    enabled: bool = True
    """With false, this table is ignored and the image's time service is left as it is."""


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
    password_login: bool | None = None
    """Whether sshd accepts passwords. The default is the image's choice."""
    root_keys: Literal["allow", "refuse"] | None = None
    """Give root the keys of the platform and of `default-user`. With refuse, they only print
    which user to log in as."""
    host_keys: dict[KeyType, HostKey] = {}
    """The server's own keys, by type."""
    host_key_types: list[KeyType] | None = None
    """The types to generate when missing. The default is all three, or none with `host-keys`."""
    delete_host_keys: bool = False
    """Remove the host keys that came with the image. A machine in service keeps its own."""
