"""We and the real cloud-init make the same machine from the same user data."""

import sys

import pytest

from support.node import wait_for
from system.cloud_init_inputs import ONE_BOOT, PAGES, TWO_BOOTS
from system.rig import peers
from system.rig.twin_machines import SEED, Machine

pytestmark = pytest.mark.long


@pytest.fixture(scope="module", autouse=True)
def _download_before_the_guard_drops_the_proxies():
    peers.cloud_init()


@pytest.mark.parametrize("name", ONE_BOOT | TWO_BOOTS)
def test_the_same_files_accounts_keys_and_rights(private, base_system, tmp_path, name):
    given = (ONE_BOOT | TWO_BOOTS)[name]
    documents = given if isinstance(given, tuple) else (given,)
    if "http://" in str(given):
        for page, text in PAGES.items():
            (tmp_path / page).write_text(text)
        private.start(tmp_path, sys.executable, "-m", "http.server", "-b", "127.0.0.1", "80")
        wait_for(lambda: ":80 " in private.run("ss", "-ltn"))
    states, output = [], ""
    for side in ("theirs", "ours"):
        machine = Machine(private, base_system, tmp_path / side, is_ours=side == "ours")
        for file, content in zip(
            ("user-data", "vendor-data", "meta-data"), documents, strict=False
        ):
            machine.write(f"{SEED}/{file}", content)
        for _ in range(2 if name in TWO_BOOTS else 1):
            output += machine.boot()
        states.append(machine.state())
    theirs, ours = states
    print(output)
    assert "Traceback" not in output
    assert "/trace" in theirs or "/trace" not in str(given), "cloud-init ran no command"
    differences = [
        f"{key}: cloud-init gives {theirs.get(key)}, and we give {ours.get(key)}"
        for key in theirs | ours
        if theirs.get(key) != ours.get(key)
    ]
    assert not differences, "\n".join(differences)
