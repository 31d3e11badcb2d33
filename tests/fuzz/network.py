"""A platform's network, from its bytes to the files of both renderers."""

import json
import re

from ebc_apply.network import fitting, network_manager, networkd
from ebc_apply.network.links import Link
from ebc_core.sections.network import parse as parse_network
from ebc_core.userdata.formats import yaml_reader
from ebc_providers.framework import platform_network
from ebc_providers.framework.results import Found
from fuzz.choices import Choices
from support.netplan_cases import CASES, ONLY_NETWORKD, ONLY_OURS, WIFI
from support.network import MAC
from support.network_documents import OPENSTACK, VERSION_1

_TEXTS = (VERSION_1, *CASES.values(), *(ONLY_NETWORKD | ONLY_OURS | WIFI).values())
_DOCUMENTS = [json.dumps(each) for each in (OPENSTACK, *map(yaml_reader.loads, _TEXTS))]
_STANZA = "iface a.7 inet static\n address 192.0.2.7\n up ip route add default via 192.0.2.1\n"
_ODD = (None, "", [], {}, [[]], {"a": {}}, True, 0, -1, 2**70, 1.5, "a\nb=c", "\ud800", "::", "²")
SEEDS = {"network_text": [text.encode() for text in (*_TEXTS, _STANZA)]}


def network_text(data, is_openstack=False):
    """What a provider prints must be valid, and no value may add a line to a rendered file."""
    found = platform_network.added(Found({}, ""), "input", lambda: data, is_openstack)
    try:
        network = parse_network(found.settings.get("provision", {}).get("network", {}))
    except Exception as error:
        raise AssertionError("a provider has printed an invalid network") from error
    network = fitting.fit(network, [Link("eth0", MAC, "virtio_net", True, False)], ()).network
    if fitting.may_need_netplan(network):
        return
    for path, text in (networkd.render(network, {}) | network_manager.render(network, {})).items():
        assert re.fullmatch(r"/etc/\w+/[\w-]+/[^/\s]+", path)
        for line in filter(None, text.split("\n")[1:]):
            assert re.fullmatch(r"\[[\w-]+\]|[\w-]{2,}=[ -\[\]-~]+", line), line


def network_values(data):
    """A valid document, with some of its values swapped for odd ones or for each other."""
    choices = Choices(data)
    document = json.loads(text := choices.pick(_DOCUMENTS))
    places, pending = [], [document]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] if isinstance(holder[key], dict | list) else []
    values = [json.dumps(holder[key]) for holder, key in places]
    for _ in range(1 + choices.below(4)):
        holder, key = choices.pick(places)
        odd = choices.text(_ODD) if choices.one_in(2) else json.loads(choices.pick(values))
        holder[key] = odd
    network_text(json.dumps(document).encode(), is_openstack=text == _DOCUMENTS[0])
