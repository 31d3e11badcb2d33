"""netplan's other kinds of link. Few machines have one, so these structs are loaded late.

Only what our own renderers read has a strict type. netplan checks the rest, on the node.
"""

import re
from typing import Annotated, Any, Literal

from ebc_core.schema.base import Closed, Line, matching
from ebc_core.sections.network_model import Device, DeviceId, Mac, Number, Physical

Text = Line | int
Ssid = Annotated[str, matching(r"[^\x00]{1,32}", "a network's name, of up to 32 characters")]


class Auth(Closed, frozen=True):
    key_management: (
        Literal[
            "none", "psk", "psk-sha256", "eap", "eap-sha256", "eap-suite-b-192", "sae", "802.1x"
        ]
        | None
    ) = None
    method: Literal["tls", "peap", "ttls", "leap", "pwd"] | None = None
    identity: Line | None = None
    anonymous_identity: Line | None = None
    password: Line | None = None
    ca_certificate: Line | None = None
    client_certificate: Line | None = None
    client_key: Line | None = None
    client_key_password: Line | None = None
    phase2_auth: Line | None = None


class AccessPoint(Closed, frozen=True):
    password: Line | None = None
    auth: Auth | None = None
    mode: Literal["infrastructure", "ap", "adhoc"] = "infrastructure"
    bssid: Mac | None = None
    band: Literal["2.4GHz", "2.4G", "5GHz", "5G"] | None = None
    channel: Number | None = None
    hidden: bool = False
    networkmanager: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.auth or self.password is None or re.fullmatch("[0-9A-Fa-f]{64}", self.password):
            return
        if not 8 <= len(self.password.encode(errors="replace")) <= 63:
            raise ValueError("its password must have 8 to 63 characters, or be 64 hex digits")


class Wifi(Physical, frozen=True, kw_only=True):
    access_points: dict[Ssid, AccessPoint]
    auth: Auth | None = None
    regulatory_domain: (
        Annotated[str, matching("[A-Za-z]{2}|00", "a country's code, such as GB")] | None
    ) = None


class Modem(Physical, frozen=True):
    apn: Text | None = None
    auto_config: bool | None = None
    device_id: Text | None = None
    network_id: Text | None = None
    number: Text | None = None
    password: Text | None = None
    pin: Text | None = None
    sim_id: Text | None = None
    sim_operator_id: Text | None = None
    username: Text | None = None


class Tunnel(Device, frozen=True, kw_only=True):
    mode: Line
    local: Line | None = None
    remote: Line | None = None
    ttl: Number | None = None
    key: Text | dict[str, Any] | None = None
    keys: Text | dict[str, Any] | None = None
    mark: Number | None = None
    port: Number | Literal["auto"] | None = None
    peers: list[dict[str, Any]] = []
    link: DeviceId | None = None
    ageing: Number | None = None
    aging: Number | None = None
    id: Number | None = None
    limit: Number | None = None
    type_of_service: Number | None = None
    flow_label: Number | None = None
    do_not_fragment: bool | None = None
    short_circuit: bool | None = None
    arp_proxy: bool | None = None
    mac_learning: bool | None = None
    notifications: list[Line] = []
    checksums: list[Line] = []
    extensions: list[Line] = []
    port_range: list[Number] = []


class Vrf(Device, frozen=True, kw_only=True):
    table: Number
    interfaces: list[DeviceId] = []


class VirtualEthernet(Device, frozen=True, kw_only=True):
    peer: DeviceId


STRUCTS: dict[str, type[Device]] = {
    "wifis": Wifi,
    "modems": Modem,
    "tunnels": Tunnel,
    "vrfs": Vrf,
    "dummy-devices": Device,
    "virtual-ethernets": VirtualEthernet,
    "nm-devices": Device,
}
