"""Dangerous commands beside a cluster that runs, in the simulation's world."""

import pytest

from support.cluster import OURS, backend
from support.simulation.world import DATA, World

pytestmark = pytest.mark.slow


class Cluster(World):
    def grow(self, count):
        for _ in range(count):
            self.switch_on(machine := self.add_machine())
            self.succeeds(machine, "bootstrap")
        self.established = self.machines[0].data[0]
        return self.machines[-count:]

    def succeeds(self, machine, command):
        done = self.run(machine, *command.split())
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def refuses(self, machine, command):
        done = self.run(machine, *command.split())
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stdout + done.stderr

    def stored(self, key):
        return backend(f"sqlite://{self.database}").get(key)


@pytest.fixture
def world(tmp_path):
    with Cluster(tmp_path) as made:
        yield made
    assert made.violations == []


def test_a_new_server_waits_while_the_datastore_is_empty_and_the_endpoint_answers(world):
    (a,) = world.grow(1)
    world.database.unlink()
    world.switch_on(new := world.add_machine())
    assert "does not have that cluster's keys" in world.refuses(new, "reconcile")
    assert world.run(new, "bootstrap") is None and not new.pki.exists()
    assert "answers" in world.refuses(new, "status")
    world.succeeds(a, "reconcile")
    world.succeeds(new, "bootstrap")
    world.succeeds(new, "status")
    assert new.data[0] == a.data[0]


@pytest.mark.parametrize("way", ["import", "restore"])
def test_a_backup_from_before_the_init_leads_to_no_second_one(world, way):
    world.switch_on(a := world.add_machine())
    world.succeeds(a, "reconcile")
    world.succeeds(a, f"export {world.folder}/backup")
    backup = world.database.read_bytes()
    world.succeeds(a, "bootstrap")
    world.established = a.data[0]
    world.switch_on(new := world.add_machine())
    if way == "import":
        world.database.unlink()
        world.succeeds(new, f"import {world.folder}/backup")
    else:
        world.database.write_bytes(backup)
    assert "so a cluster runs" in world.refuses(new, "bootstrap --dry-run")
    assert world.run(new, "bootstrap") is None
    assert "no sign of a cluster" in world.refuses(new, "adopt")
    assert "putting it back" in world.succeeds(a, "reconcile")
    world.succeeds(new, "bootstrap")


def test_a_server_that_missed_a_rekey_does_not_refill_the_datastore(world):
    a, _, off = world.grow(3)
    world.switch_off(off)
    for stage in ("trust", "sign", "drop"):
        world.succeeds(a, f"certs rekey ca --stage={stage} --force")
    a.services = None
    world.kubelet(a)
    world.database.unlink()
    assert "does not have that cluster's keys" in world.refuses(off, "reconcile")
    assert "runs with other keys" in world.refuses(off, "kubeconfig --user=x")
    assert world.stored("pki") is None


def test_cas_that_were_made_while_the_cluster_was_off_give_way(world):
    (a,) = world.grow(1)
    world.switch_off(a)
    world.database.unlink()
    world.switch_on(new := world.add_machine())
    world.succeeds(new, "reconcile")
    keys = a.shared()
    assert "another cluster's CAs" in world.refuses(a, "reconcile")
    world.switch_on(a)
    world.kubelet(a)
    world.succeeds(a, "reconcile")
    world.succeeds(new, "bootstrap")
    assert new.shared() == a.shared() == keys


def test_forget_needs_a_cluster_that_is_gone(world):
    a, b = world.grow(2)
    assert "the cluster still runs" in world.refuses(a, "forget")
    for machine in (a, b):
        world.switch_off(machine)
    world.switch_on(new := world.add_machine())
    assert "still has the servers cp-0, cp-1" in world.refuses(new, "forget")
    world.succeeds(new, "forget --force")
    assert "was removed" in world.refuses(a, "reconcile")
    world.established = None
    world.succeeds(new, "bootstrap")
    assert new.data[0] != a.data[0] and new.shared() == a.shared()


def test_leave_and_remove_keep_the_quorum(world):
    a, b, c = world.grow(3)
    assert "cp-1 is alive" in world.refuses(a, "remove cp-1")
    world.switch_off(c)
    assert "since cp-2 is not ready" in world.refuses(b, "leave")
    assert "since cp-2 is not ready" in world.refuses(b, "restart")
    rows = world.succeeds(a, "servers").splitlines()
    assert [row.split()[-2:] for row in rows[2:]] == [["quorum", "yes"], ["down", "no"]]
    world.succeeds(a, "remove cp-2")
    world.succeeds(b, "leave")
    assert len(world.voters(world.established)) == 1 and world.has_quorum()
    assert "this server has left the cluster" in world.refuses(b, "forget")
    assert "the last server" in world.refuses(a, "leave") and (a / DATA).exists()
    world.established = None
    world.succeeds(a, "leave --force")
    assert world.grow(1)[0].data[0]


def test_a_rekey_waits_for_a_server_that_is_not_listed(world):
    (a,) = world.grow(1)
    backup, memory = world.database.read_bytes(), (a / f"{OURS}/sync.json").read_bytes()
    world.grow(1)
    world.database.write_bytes(backup)
    a.write(f"{OURS}/sync.json", memory)
    assert "control plane also has cp-1" in world.refuses(a, "certs rekey etcd/ca sa --stage=trust")
    assert "not listed" in world.succeeds(a, "servers")


def test_health_and_status_ask_the_api_server_and_etcd(world):
    (a,) = world.grow(1)
    world.succeeds(a, "health")
    a.services = None
    for command in ("health", "status"):
        assert "the API server is not ready" in world.refuses(a, command)
    world.kubelet(a)
    world.succeeds(a, "certs rotate")
    assert "a restart is owed" in world.refuses(a, "health")
    world.switch_on(a)  # A reboot pays that debt.
    world.succeeds(a, "health")
    world.switch_on(new := world.add_machine())
    world.succeeds(new, "reconcile")
    assert "bootstrap has not finished" in world.refuses(new, "health")


@pytest.mark.parametrize("command", ["prepare --force", "bootstrap --retry --force"])
def test_only_force_erases_a_member_that_cannot_be_taken_out(world, command):
    (a,) = world.grow(1)
    world.switch_on(b := world.add_machine())
    world.meanwhile, world.join_fails = lambda: world.switch_off(a), lambda: True
    assert "may count on the member" in world.refuses(b, "bootstrap")
    assert "is kept" in world.succeeds(b, "prepare")
    assert "With --force" in world.refuses(b, "bootstrap --retry") and (b / DATA).exists()
    world.run(b, *command.split())
    assert not (b / DATA).exists()
