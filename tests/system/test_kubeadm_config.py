"""A real kubeadm checks the example's configuration, as ebc-cluster fills it in."""

import tomllib

import pytest

from support.cluster import OURS
from support.node import REPOSITORY
from system.rig import kubernetes_node


@pytest.fixture(scope="session")
def kubeadm():
    return kubernetes_node.programs() / "kubeadm"


@pytest.mark.parametrize(
    "settings",
    [
        {"node-ip": "192.0.2.10"},
        {"node-ip": "2001:db8::10", "endpoint": "[2001:db8::1]", "extra-sans": []},
    ],
)
def test_kubeadm_accepts_the_examples_configuration(kubeadm, new_server, private, settings):
    text = (REPOSITORY / "examples/kubeadm/server.toml").read_text()
    example = tomllib.loads(text)["settings"]["cluster"]
    steps = {
        "config": example["bootstrap"]["config"],
        "init-command": [str(kubeadm), "config", "validate", "--config={config-file}"],
    }
    server = new_server(**{key: example[key] for key in ("endpoint", "extra-sans")} | settings)
    server.configure(bootstrap=steps)
    server.prefix = private.prefix
    private.run("mount", "--types=tmpfs", "none", "/run")  # kubeadm looks there for a runtime.
    server.do("bootstrap", code=None)
    log = (server / f"{OURS}/logs/init.log").read_text()
    assert log.endswith("\nok\n"), log
