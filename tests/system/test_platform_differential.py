"""We and the real cloud-init make the same machine from the same platform."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.servers import Server, site
from system import platform_inputs, smaller_cloud_inputs
from system.platform_inputs import LINKS, UUID
from system.rig import peers
from system.rig.twin_platforms import OnPlatform

pytestmark = pytest.mark.long
CASES = platform_inputs.CASES | smaller_cloud_inputs.CASES
COMPARED = r"(user|group|password|keys) .*|/etc/(hostname|injected)|sshd and sudo"


@pytest.fixture(scope="module", autouse=True)
def _download_before_the_guard_drops_the_proxies():
    peers.cloud_init()


def meaning(link):
    """What an entry in version 2 does to its link, however it is spelt."""
    routes = [{"to": "default", "via": link[x]} for x in ("gateway4", "gateway6") if x in link]
    routes += link.get("routes", ())
    return {
        "driver": link.get("match", {}).get("driver"),
        "mtu": int(link.get("mtu", 0)),
        "dhcp": [bool(link.get(family)) for family in ("dhcp4", "dhcp6")],
        "dhcp options": [
            [link.get(f"{family}-overrides", {}).get(key) for key in ("route-metric", "use-dns")]
            for family in ("dhcp4", "dhcp6")
        ],
        "addresses": sorted(link.get("addresses", ())),
        "routes": sorted(
            (re.sub(r".*/0$", "default", each["to"]), each.get("via", ""), each.get("table", 0))
            for each in routes
        ),
        "rules": sorted((each["from"], each["table"]) for each in link.get("routing-policy", ())),
        "dns": {key: value for key, value in link.get("nameservers", {}).items() if value},
    }


@pytest.mark.parametrize("name", CASES)
def test_the_same_id_users_keys_host_name_and_network(private, base_system, tmp_path, name):
    case, states = CASES[name], []
    with ThreadPoolExecutor(1, initializer=private.move_this_thread_inside) as inside:
        server = private.enter_context(inside.submit(Server, case.service or site({})).result())
    for side in ("theirs", "ours"):
        machine = OnPlatform(private, base_system, tmp_path / side, is_ours=side == "ours")
        machine.prepare(case, LINKS, UUID)
        output, instance_id, network = machine.boot_on(case, server.url)
        print(output)
        assert "Traceback" not in output
        state = {key: x for key, x in machine.state().items() if re.fullmatch(COMPARED, key)}
        for key, link in network.get("ethernets", {}).items():
            mac = link["match"]["macaddress"] if "match" in link else LINKS[key]
            if name == "vultr" and link.get("accept-ra"):
                link["dhcp6"] = True  # cloud-init writes that for SLAAC too.
            state[f"link {mac}"] = meaning(link)
        states.append(state | {"instance id": str(instance_id)})
    theirs, ours = states
    assert "/etc/hostname" in theirs and any(key.startswith("keys ") for key in theirs)
    assert any(key.startswith("link ") for key in theirs) == case.has_network
    differences = [
        f"{key}: cloud-init gives {theirs.get(key)}, and we give {ours.get(key)}"
        for key in theirs | ours
        if theirs.get(key) != ours.get(key)
    ]
    assert not differences, "\n".join(differences)
