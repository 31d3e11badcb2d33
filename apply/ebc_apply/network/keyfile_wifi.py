"""The sections of a keyfile for Wi-Fi. NetworkManager has a profile for each access point."""

import re
from collections.abc import Iterator

from msgspec.structs import fields

from ebc_apply.network.ini import Pairs, Section, when
from ebc_core.runtime import network_files
from ebc_core.sections.network_other_kinds import AccessPoint, Auth, Wifi

_KEY_MANAGEMENT = {
    "psk": "wpa-psk",
    "psk-sha256": "wpa-psk",
    "sae": "sae",
    "eap": "wpa-eap",
    "eap-sha256": "wpa-eap",
    "eap-suite-b-192": "wpa-eap-suite-b-192",
    "802.1x": "ieee8021x",
}
_WITH_A_SHARED_KEY = ("wpa-psk", "sae")
_LAST_LOW_CHANNEL = 14


def profiles(device: Wifi, hardware: Pairs) -> list[tuple[bool, list[Section]]]:
    """Return a pair for each access point: whether this machine serves it, and its sections."""
    return [
        (point.mode == "ap", [_radio(ssid, point, hardware), *_security(point, device.auth)])
        for ssid, point in device.access_points.items()
    ]


def country_file(key: str, device: Wifi) -> dict[str, str]:
    """Return the file that gives the kernel the country, for which a keyfile has no key."""
    if not device.regulatory_domain:
        return {}
    line = f"options cfg80211 ieee80211_regdom={device.regulatory_domain.upper()}\n"
    return {f"{network_files.COUNTRY_PREFIX}{key}.conf": network_files.HEADER + line}


def is_hotspot(device: Wifi) -> bool:
    """Tell whether the link only serves others. NetworkManager then takes one IPv4 address."""
    return all(point.mode == "ap" for point in device.access_points.values())


def unused(device: Wifi) -> Iterator[tuple[str | int, ...]]:
    """Yield the paths of the keys that are in none of the link's profiles."""
    points = device.access_points
    yield from [("wakeonlan",)] * device.wakeonlan
    if device.auth and all(point.auth or point.password for point in points.values()):
        yield ("auth",)
    elif device.auth:
        yield from _unused_in_login(AccessPoint(), device.auth)
    for ssid, point in points.items():
        if point.auth:
            yield from (("access-points", ssid, *p) for p in _unused_in_login(point, point.auth))
    if is_hotspot(device):
        yield from ((key,) for key in ("dhcp4", "gateway4") if getattr(device, key))
        ipv4 = [number for number, text in enumerate(device.cidrs) if ":" not in text]
        yield from (("addresses", number) for number in ipv4[1:])


def _unused_in_login(point: AccessPoint, auth: Auth) -> Iterator[tuple[str, ...]]:
    management = _management(point, auth)
    if management and management not in _WITH_A_SHARED_KEY:
        yield from [("password",)] * bool(point.password and auth.password)
        return
    yield from [("password",)] * bool(point.password and not management)
    used = ["key_management", *["password"] * bool(management and not point.password)]
    for field in fields(auth):
        if field.name not in used and getattr(auth, field.name):
            yield "auth", field.encode_name


def _management(point: AccessPoint, auth: Auth) -> str | None:
    """Return NetworkManager's name for the kind of login, or None for an open network."""
    implied = "eap" if auth.method else "psk" if point.password or auth.password else "none"
    return _KEY_MANAGEMENT.get(auth.key_management or implied)


def _radio(ssid: str, point: AccessPoint, hardware: Pairs) -> Section:
    is_plain = re.fullmatch(r"(?a)\w([\w .-]*\w)?", ssid)
    is_high = point.band[0] == "5" if point.band else (point.channel or 0) > _LAST_LOW_CHANNEL
    return "wifi", [
        ("ssid", ssid if is_plain else "".join(f"{byte};" for byte in ssid.encode())),
        ("mode", point.mode),
        ("hidden", when(point.hidden, True)),
        ("bssid", point.bssid),
        ("band", when(point.band or point.channel, "a" if is_high else "bg")),
        ("channel", point.channel or None),
        *hardware,
    ]


def _security(point: AccessPoint, shared: Auth | None) -> list[Section]:
    auth = point.auth or (None if point.password else shared) or Auth()
    if not (management := _management(point, auth)):
        return []
    if management in _WITH_A_SHARED_KEY:
        psk = _escaped(point.password or auth.password)
        return [("wifi-security", [("key-mgmt", management), ("psk", psk)])]
    login = {
        "identity": auth.identity,
        "anonymous-identity": auth.anonymous_identity,
        "password": auth.password or point.password,
        "ca-cert": auth.ca_certificate,
        "client-cert": auth.client_certificate,
        "private-key": auth.client_key,
        "private-key-password": auth.client_key_password,
        # NetworkManager refuses these two methods without an inner one.
        "phase2-auth": (auth.phase2_auth or "mschapv2" * (auth.method in ("peap", "ttls"))).lower(),
    }
    pairs: Pairs = [("eap", auth.method), *((key, _escaped(text)) for key, text in login.items())]
    return [("wifi-security", [("key-mgmt", management)]), ("802-1x", pairs)]


def _escaped(text: str | None) -> str | None:
    return text and text.replace("\\", "\\\\").replace(" ", "\\s").replace("\t", "\\t")
