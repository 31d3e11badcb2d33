"""The layers that a first boot would merge: the image's own, and stand-ins for the platform's."""

import json
import os
import re
from collections.abc import Iterator, Sequence

from ebc_core.runtime import node
from ebc_core.settings.merge import merge
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, lookup
from ebc_core.userdata.image_drop_ins import skip_application_data
from ebc_core.userdata.named_files import read_layers
from ebc_core.userdata.origin import Facts, Origin
from ebc_orchestrator import gather
from ebc_orchestrator.discover import Provider

EXAMPLE_FACTS = "example facts"
# Well-formed, so that it counts as a way in. A plan installs nothing.
EXAMPLE_KEY = f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 43} example-platform-key"
_USER_DATA = "40-"  # How the name of a provider of the platform's user data starts.


def of_first_boot(
    providers: Sequence[Provider], files: Sequence[str], fetch: bool, files_dir: str | None
) -> list[Layer]:
    """Return the layers of a first boot, with `files` in the place of the platform's user data."""
    asked = [p for p in providers if p.role or not (files and p.name.startswith(_USER_DATA))]
    own = gather.layers(gather.run_all(asked))
    platform = merge(layer.settings for layer in own).get("platform")
    facts = Facts(platform if isinstance(platform, dict) else {}, {})
    origin = Origin(lambda: facts, at_boot=True, is_plan=True, files_dir=files_dir)
    origin.skips_application_data = skip_application_data
    given = read_layers(files, fetch, origin)[1]
    origin.mention_stand_ins()
    below = [each for each in own if os.fsencode(each.name) < _USER_DATA.encode()]
    above = [*given, *own[len(below) :]]
    has_platform = any(each.role == "facts" and not each.masked for each in providers)
    if has_platform and not any("platform" in layer.settings for layer in (*below, *above)):
        examples = {"platform": _example_facts([*below, *above])}
        below.append(Layer(EXAMPLE_FACTS, "in place of the platform's", examples))
    return below + above


def _example_facts(layers: Sequence[Layer]) -> Table:
    names = ("name", "instance-id", "hostname", "region", "zone", "instance-type")
    files = json.dumps(
        [lookup(layer.settings, "provision", "files") for layer in layers], ensure_ascii=False
    )
    tags = re.findall(r"\{platform\.tags\.([^{}\n]+)\}", files)
    return {name: f"example-{name}" for name in names} | {
        "private-ipv4": "192.0.2.1",
        "public-ipv4": "192.0.2.1",
        "ipv6": "2001:db8::1",
        "tags": dict.fromkeys(tags, "example-tag"),
        "ssh-keys": [] if node.takes_only_signed() else [EXAMPLE_KEY],
    }


def silent_but_required(
    settings: Table, layers: Sequence[Layer], providers: Sequence[Provider]
) -> Iterator[str]:
    """Warn of required providers that gave nothing.

    A platform's cannot answer here, so they only have to be installed.
    """
    names = {layer.name for layer in layers}
    names |= {p.name for p in providers if not p.masked and re.match(r"(30|35|40)-", p.name)}
    for name in gather.missing_required(settings, names):
        yield f"{name} is in provision.required-providers, so the boot fails unless it gives data"
