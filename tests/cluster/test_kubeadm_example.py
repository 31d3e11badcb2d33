"""The example's user data, and the settings that exist for it."""

import tomllib

import pytest
import yaml

from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import convert
from ebc_core.sections.cluster import Cluster
from support.cluster import OURS, TOKEN
from support.node import REPOSITORY

EXAMPLE = REPOSITORY / "examples/kubeadm"


@pytest.mark.slow
def test_the_examples_kubeadm_configuration_is_filled_in(rig):
    example = tomllib.loads((EXAMPLE / "server.toml").read_text())["settings"]["cluster"]
    settings = {
        "endpoint": "[2001:db8::1]:443",
        "node-ip": "2001:db8::10",
        "node-name": "1234",
        "extra-sans": ["*.example.test", "2001:db8::2", "no"],
        "service-cidr": "fd00::/112, 10.7.0.0/16",
    }
    server = rig.server(
        config=example["bootstrap"]["config"] + "# {other} é\n",
        init_command=["cp", "-p", "{config-file}", f"{rig.folder}/seen"],
        cluster=settings,
    )
    server.do("bootstrap")
    seen = rig.folder / "seen"
    assert seen.stat().st_mode & 0o777 == 0o600 and seen.read_text().endswith("# {other} é\n")
    cluster, init, join = yaml.safe_load_all(seen.read_text())
    assert cluster["apiServer"]["certSANs"] == settings["extra-sans"]
    assert cluster["networking"]["serviceSubnet"] == "fd00::/112,10.7.0.0/16"
    assert cluster["networking"]["dnsDomain"] == "cluster.local"
    assert init["nodeRegistration"]["name"] == "1234"
    assert init["localAPIEndpoint"]["advertiseAddress"] == "2001:db8::10"
    assert join["discovery"]["bootstrapToken"] == {
        "apiServerEndpoint": "[2001:db8::1]:443",
        "token": init["bootstrapTokens"][0]["token"],
        "caCertHashes": [server.report("status")["ca_hash"]],
    }


@pytest.mark.parametrize(
    "role, steps, message",
    [
        ("server", {"init-command": ["a", "{config-file}"]}, "config is not set"),
        ("server", {"init-command": ["a"], "config": "b"}, "no command reads config"),
        ("server", {"init-command": ["a", "{config_file}"]}, "write {config-file}"),
        ("server", {"config": "{extra_sans}"}, "write {extra-sans}"),
        ("server", {"after-init-command": ["kubectl apply"]}, "not given to a shell"),
        ("server", {"join-token-ttl": 0}, "above 0"),
        ("worker", {"config": "{join-token}"}, "a worker has neither"),
    ],
)
def test_mistakes_are_refused(role, steps, message):
    table = {"role": role, "bootstrap": steps} | ({"token": TOKEN} if role == "server" else {})
    with pytest.raises(Failure, match=message):
        convert(table, Cluster, ("cluster",))


@pytest.mark.slow
def test_a_failing_hook_outlasts_a_kill_and_neither_wipes_nor_holds_up_a_join(rig):
    hook = rig.script("hook", f"test -e {rig.folder}/go")
    founder = rig.server(after_init_command=hook, cluster={"state": {"path": "/state"}})
    process = rig.start(founder)
    rig.wait_for_note(founder, "after-init-command exited with 1")
    process.kill()
    process.wait()
    rig.server(after_init_command=["false"]).do("bootstrap")
    assert "wiped" not in founder.do("prepare").stderr
    assert "after-init-command" in founder.do("bootstrap", "--dry-run").stdout
    tries = rig.steps().count("hook")
    rig.go()
    assert "the cluster is initialised" in founder.do("bootstrap").stderr
    assert rig.steps().count("hook") == tries + 1
    assert [step for step in rig.steps() if step != "hook"] == ["init", "join"]
    assert (founder / f"{OURS}/logs/after-init.log").exists()
