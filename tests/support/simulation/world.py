"""The machines, and what kubeadm, kubelet and etcd would do on them."""

import itertools
import json
import shutil
import time
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from unittest import mock

from ebc_cluster.datastore.envelope import StoredValue
from ebc_cluster.pki import issue
from ebc_core.runtime import files
from ebc_core.runtime.errors import Failure
from support.cluster import OURS, TOKEN
from support.in_process import InProcessServer
from support.servers import free_port
from support.simulation.services import Port, Services

MANIFESTS = "/etc/kubernetes/manifests"
DATA = "/state/etcd/member"
_PATIENCE = 25  # A command that has slept for so many seconds is stopped.


class Killed(BaseException):
    """The process is gone. It is raised again at each later write, so that none takes place."""


class Machine(InProcessServer):
    def __init__(self, world, name, address):
        steps = {f"{each}-command": ["true"] for each in ("init", "join", "cleanup", "reboot")}
        super().__init__(
            world.folder / name,
            node_name=name,
            node_ip=address,
            token=world.token,
            ready_timeout=2,
            datastore=f"sqlite://{world.database}",
            endpoint=world.endpoint,
            restart_command=["true"],
            state={"path": "/state"},
            bootstrap=steps | {"claim-timeout": 3, "reboot-delay": 0},
        )
        self.name, self.address = name, address
        self.is_on, self.boots, self.services = False, 0, None

    @property
    def data(self):
        """The ids of the cluster and the member whose data is on its disk."""
        path = self / f"{DATA}/ids"
        return tuple(json.loads(path.read_text())) if path.exists() else (None, None)

    @property
    def is_finished(self):
        mark = self / "/state/.early-boot-config-state.json"
        return mark.exists() and "finished" in mark.read_text()

    @property
    def has_left(self):
        return (self / f"{OURS}/left").exists()


class World(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.database, self.token = folder, folder / "datastore.db", TOKEN
        self.api_port, self.etcd_port = free_port(), free_port()
        self.machines, self.violations = [], []
        self.clusters = {}  # By id, each etcd's members by id.
        self.established = None  # The id of the first cluster on which a bootstrap has finished.
        self.meanwhile = lambda: None  # Called in the middle of an init, a join and a restart.
        self.join_fails = lambda: False
        self._ids, self._runs, self._slept = itertools.count(1), [], 0.0
        kubeconfig = "certificate-authority-data: AAAA"
        self._cluster_info = {"metadata": {}, "data": {"kubeconfig": kubeconfig}}

    def __enter__(self):
        super().__enter__()
        balancer = self.enter_context(Port(("127.0.0.1", 0), self._balance))
        self.endpoint = f"127.0.0.1:{balancer.server_address[1]}"
        new_key, monotonic = issue.new_key, time.monotonic
        boot_id = lambda: str(self._runs[-1]["machine"].boots)  # noqa: E731
        for target, stand_in in {
            "ebc_cluster.commands.Running": self._start_command,
            "ebc_cluster.pki.issue.new_key": lambda _: new_key("ecdsa"),
            "ebc_core.state.command_records.boot_id": boot_id,
            "ebc_cluster.bootstrap.recovery._boot_id": boot_id,
            "time.monotonic": lambda: monotonic() + self._slept,
            "time.sleep": self._sleep,
            "ebc_cluster.sync.lease.renewing": lambda *_: nullcontext(),  # Its thread has no seed.
            "os.fsync": lambda _: None,
        }.items():
            self.enter_context(mock.patch(target, stand_in))
        for owner, name in ((files, "write"), (files, "remove"), (StoredValue, "swap")):
            self.enter_context(mock.patch.object(owner, name, self._killable(getattr(owner, name))))
        return self

    def add_machine(self):
        number = len(self.machines)
        machine = Machine(self, f"cp-{number}", f"127.0.0.{10 + number}")
        for port, kind in ((self.api_port, "api"), (self.etcd_port, "etcd")):
            self.enter_context(Port((machine.address, port), partial(self._behind, machine, kind)))
        self.machines.append(machine)
        return machine

    def expect(self, holds, violation):
        if not holds:
            self.violations.append(violation)

    # Processes

    def run(self, machine, *arguments, fuse=None, **options):
        """Run ebc-cluster, and kill it at its `fuse`th change. Returns None if it was killed."""
        self._runs.append({"machine": machine, "fuse": fuse, "slept": 0})
        try:
            return machine.do(*arguments, code=None, **options)
        except Killed:
            return None
        finally:
            self._runs.pop()

    def _tick(self):
        run = self._runs[-1]
        if run["fuse"] is not None:
            run["fuse"] -= 1
            if run["fuse"] < 0:
                raise Killed

    def _killable(self, change):
        def killable(*arguments, **options):
            self._tick()
            return change(*arguments, **options)

        return killable

    def _sleep(self, seconds):
        self._slept += seconds
        self._runs[-1]["slept"] += seconds
        if self._runs[-1]["slept"] > _PATIENCE:
            self._runs[-1]["fuse"] = 0
            self._tick()

    def _start_command(self, name, *_, **__):
        self._tick()
        getattr(self, f"_{name}")(self._runs[-1]["machine"])
        return mock.Mock()

    # Machines

    def switch_on(self, machine):
        machine.is_on, machine.boots = True, machine.boots + 1
        shutil.rmtree(machine / "/run", ignore_errors=True)

    def switch_off(self, machine):
        machine.is_on, machine.services = False, None

    def kubelet(self, machine):
        """Start the services if they are stopped, and their files let them."""
        if machine.is_on and not machine.services and (machine / f"{MANIFESTS}/etcd.yaml").exists():
            with suppress(OSError):
                machine.services = Services(machine.pki)

    def _install(self, machine, cluster, is_learner):
        number, address = next(self._ids), machine.address
        peer, client = f"https://{address}:2380", f"https://{address}:{self.etcd_port}"
        member = {"ID": str(number), "peerURLs": [peer], "isLearner": is_learner}
        self.clusters[cluster][number] = member
        self._tick()
        flags = f"--name={machine.name} --advertise-client-urls={client} --data-dir=/state/etcd"
        machine.write(f"{MANIFESTS}/etcd.yaml", f"{flags} --initial-advertise-peer-urls={peer}")
        note = f"kube-apiserver.advertise-address.endpoint: {address}:{self.api_port}"
        machine.write(f"{MANIFESTS}/kube-apiserver.yaml", note)
        machine.write(f"{DATA}/ids", json.dumps([cluster, number]))
        member |= {"name": machine.name, "clientURLs": [client]}
        self.kubelet(machine)
        self._tick()
        return member

    def _init(self, machine):
        self.expect(not self.established, f"{machine.name} inits beside a cluster")
        self.clusters[cluster := next(self._ids)] = {}
        self.meanwhile()
        self._install(machine, cluster, is_learner=False)

    def _join(self, machine):
        host = next(filter(self.is_ready, self.machines), None)
        if not host or machine.data[0] or not Services(machine.pki).trusts(host.services):
            raise Failure("kubeadm's checks fail")
        members = self.clusters[host.data[0]].values()
        if any(each["isLearner"] or machine.address in each["peerURLs"][0] for each in members):
            raise Failure("etcd takes no further member")
        member = self._install(machine, host.data[0], is_learner=True)
        if not (machine.services and host.services.trusts(machine.services)):
            raise Failure("the learner does not catch up")
        member["isLearner"] = False
        self.meanwhile()
        self._tick()
        if self.join_fails():
            raise Failure("the join fails at its end")

    def _stop(self, machine, step):
        had_quorum, machine.services = self.has_quorum(), None
        is_kept = self.has_quorum() or not had_quorum
        is_unavoidable = step == "restart" and len(self.voters(self.established)) < 3
        self.expect(is_kept or is_unavoidable, f"the {step} of {machine.name} cost the quorum")

    def _cleanup(self, machine):
        """As `kubeadm reset` does when it cannot reach etcd."""
        self._stop(machine, "cleanup")
        for folder in ("/etc/kubernetes", "/state/etcd"):
            shutil.rmtree(machine / folder, ignore_errors=True)

    def _restart(self, machine):
        self._stop(machine, "restart")
        self.meanwhile()
        self._tick()
        self.kubelet(machine)

    def _reboot(self, machine):
        self._stop(machine, "reboot")
        self.switch_off(machine)

    # etcd and the API

    def voters(self, cluster):
        return [n for n, each in self.clusters.get(cluster, {}).items() if not each["isLearner"]]

    def running_voters(self, cluster):
        ids = [(cluster, number) for number in self.voters(cluster)]
        return [each for each in self.machines if each.services and each.data in ids]

    def is_ready(self, machine):
        own, (cluster, _) = machine.services, machine.data
        running = self.running_voters(cluster)
        peers = [m for m in running if own and own.trusts(m.services) and m.services.trusts(own)]
        return machine in running and 2 * len(peers) > len(self.voters(cluster))

    def has_quorum(self):
        return any(map(self.is_ready, self.running_voters(self.established)))

    def _balance(self):
        ready = next(filter(self.is_ready, self.machines), None)
        return ready and self._behind(ready, "api")

    def _behind(self, machine, kind):
        cluster, number = machine.data
        is_member = number in self.clusters.get(cluster, {})  # A removed member exits.
        if machine.services and (kind == "api" or is_member):
            return getattr(machine.services, kind), partial(getattr(self, f"_{kind}"), machine)
        return None

    def _etcd(self, machine, path, content):
        members = self.clusters[machine.data[0]]
        if path.endswith("/list"):
            return {"members": list(members.values())}
        if not self.is_ready(machine):
            return None
        if path.endswith("/remove"):
            had_quorum, gone = self.has_quorum(), members.pop(int(content["ID"]))
            self.expect(self.has_quorum() or not had_quorum, f"removing {gone} cost the quorum")
        return {"header": {}}

    def _api(self, machine, path, content):
        if not self.is_ready(machine):
            return None
        if path.endswith("/nodes"):
            label = {"node-role.kubernetes.io/control-plane": ""}
            names = [
                each["name"] for each in self.clusters[machine.data[0]].values() if "name" in each
            ]
            return {"items": [{"metadata": {"name": name, "labels": label}} for name in names]}
        if path.endswith("/cluster-info"):
            self._cluster_info |= content or {}
            return self._cluster_info
        return {"metadata": {}}
