"""The example's user data and scripts, and the settings that exist for it."""

import tomllib

import pytest
import yaml

from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import convert
from ebc_core.sections.cluster import Cluster
from support.cluster import OURS, TOKEN
from support.node import REPOSITORY, wait_for

EXAMPLE = REPOSITORY / "examples/kubeadm"
MANIFEST = "metadata:\n  labels:\n    tier: control-plane\n  name: etcd\n"
POD = "0123456789abcdef0123456789abcdef"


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


@pytest.mark.parametrize(
    "old, new, before, after",
    [
        (
            "10.0.0.1",
            "10.0.0.7",
            "10.0.0.1 https://10.0.0.1:2 10.0.0.12 110.0.0.1 10x0.0.1",
            "10.0.0.7 https://10.0.0.7:2 10.0.0.12 110.0.0.1 10x0.0.1",
        ),
        ("fd::1", "fd::7", "[fd::1]:2 fd::1a fd::1:2 fd::1", "[fd::7]:2 fd::1a fd::1:2 fd::7"),
    ],
)
def test_the_restart_script_replaces_the_address(node, old, new, before, after):
    manifest = node.write("/etc/kubernetes/manifests/etcd.yaml", before, 0o600)
    script = EXAMPLE / "restart-control-plane"
    node.tool("systemctl", "exit 1")  # A first run fails, at an address that does not last.
    node.run(script, env={"EBC_OLD_ADDRESS": old, "EBC_NEW_ADDRESS": f"{new}7"}, code=1)
    node.tool("systemctl", "true")
    node.run(script, env={"EBC_OLD_ADDRESS": old, "EBC_NEW_ADDRESS": new})
    assert (manifest.read_text(), manifest.stat().st_mode & 0o777) == (after, 0o600)


def test_the_restart_script_relabels_the_pods_and_waits_until_the_old_ones_are_gone(node):
    script, calls = EXAMPLE / "restart-control-plane", node / "calls"
    node.tool("systemctl", f'echo "$@" >>{calls}')
    node.tool("sleep", f"echo waiting >>{calls}; exec /bin/sleep 0.05")
    other = node.write("/etc/kubernetes/manifests/balancer.yaml", "tier: other\n")
    for number, pod in enumerate((POD, "a-users-own-etcd"), 1):
        node.write(f"/var/lib/kubelet/pods/{pod}/containers/etcd/log", "")
        node.write(f"/proc/{number}/cgroup", f"0::/kubepods/burstable/pod{pod}/a\n")
    assert "no pod was restarted" in node.run(script, code=1).stderr

    manifest = node.write("/etc/kubernetes/manifests/etcd.yaml", MANIFEST)
    with node.start(script) as process:
        try:
            wait_for(calls.exists)
            assert "kubelet" not in calls.read_text()
        finally:
            (node / "/proc/1/cgroup").unlink()
    assert process.returncode == 0 and calls.read_text().endswith("try-restart kubelet.service\n")

    first = manifest.read_text()
    node.run(script)
    labels = yaml.safe_load(manifest.read_text())["metadata"]["labels"]
    assert labels["early-boot-config/restarted"] not in first
    assert manifest.read_text().count("restarted") == 1 and other.read_text() == "tier: other\n"


@pytest.mark.parametrize(
    "server, member",
    [(["a", ""], ["1"]), (["c", "fd::3"], ["3"]), (["gone", "192.0.2.2"], [])],
)
def test_the_remove_script_finds_the_member_and_works_through_another_server(node, server, member):
    calls = node / "calls"
    node.tool(
        "kubectl",
        f"""case "$*" in
        get*) printf '%s\\n' 'etcd-a a True' 'etcd-d d False' 'etcd-b b True' ;;
        *list) printf '%s\\n' '1, started, a, https://192.0.2.1:2380, x, false' \\
            '2, started, b, https://192.0.2.2:2380, x, false' \\
            '3, unstarted, , https://[fd::3]:2380, , true' ;;
        *) echo "$*" >>{calls} ;;
        esac""",
    )
    node.run(EXAMPLE / "remove-server", *server)
    deletion, *removals = map(str.split, calls.read_text().splitlines())
    assert deletion[:2] + deletion[-1:] == ["delete", "node", server[0]]
    pod = "etcd-b" if server[0] == "a" else "etcd-a"
    assert [(each[2], each[-1]) for each in removals] == [(pod, each) for each in member]


def test_the_remove_script_spares_the_last_server(node):
    node.tool("kubectl", '[ "$1" = get ] && echo etcd-a a True')
    assert "nothing was removed" in node.run(EXAMPLE / "remove-server", "a", code=1).stderr
