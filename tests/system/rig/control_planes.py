"""Servers with real etcd and kube-apiserver, each in a namespace of its own on one bridge.

kubeadm's own phases write the manifests. kubelet cannot run outside a guest, so a thread stands in
for it and runs each manifest's command.
"""

import json
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import yaml

from support.node import wait_for
from system.rig.namespaces import Namespace

HUB = "192.0.2.1"
ENDPOINT = f"{HUB}:6443"
# Three whole controller-managers are too much for a small machine, so only the first server runs
# one, with the controllers that a join and a rekey need.
_SMALL_CONTROLLER_MANAGER = (
    "--leader-elect=false",
    "--controllers=bootstrapsigner,csrapproving,csrsigning,serviceaccount",
)


class ControlPlane(ExitStack):
    """Inside its namespace, /etc and /var/lib are the server's own."""

    def __init__(self, server, number, hub, binaries, etcd="etcd"):
        super().__init__()
        self._etcd, self.is_on = etcd, True
        self.server, self.name = server, server.cluster["node-name"]
        self.address, self._hub, self._binaries = f"192.0.2.{10 + number}", hub, binaries
        self._pods = ["etcd", "kube-apiserver", *["kube-controller-manager"] * (number == 0)]
        self._running, self._ended = {}, threading.Event()
        self._restart_request = server / "/restart-request"
        self.crashes = []
        self.while_stopped = lambda: None

    def __enter__(self):
        super().__enter__()
        self.namespace = inside = self.enter_context(Namespace())
        self._hub.ip(
            f"link add {self.name} type veth peer name lan netns {inside.pid}",
            f"link set dev {self.name} master bridge0 up",
        )
        inside.ip(f"addr add {self.address}/24 dev lan", "link set lan up")
        inside.ip(f"route add default via {HUB}")
        for folder in ("/etc", "/var/lib"):
            (self.server / folder).mkdir(parents=True, exist_ok=True)
            inside.run("mount", "--no-mtab", "--bind", self.server / folder, folder)
        self.server.prefix = inside.prefix
        request = self._restart_request
        script = f"touch {request}; while [ -e {request} ]; do sleep 0.1; done"
        self.server.configure(restart_command=["sh", "-c", script])
        thread = threading.Thread(target=self._be_kubelet)
        thread.start()
        self.callback(thread.join)
        self.callback(self._ended.set)
        return self

    def init_by_hand(self):
        """All of `kubeadm init` that needs no kubelet."""
        api = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
        node = {"name": self.name, "criSocket": "unix:///no/runtime"}
        own = {"localAPIEndpoint": {"advertiseAddress": self.address}, "nodeRegistration": node}
        version = self.namespace.run(self._etcd, "--version").split()[2]
        shared = {"kubernetesVersion": "1.34.0", "controlPlaneEndpoint": ENDPOINT}
        shared["etcd"] = {"local": {"imageTag": f"{version}-0"}}
        documents = [
            api | {"kind": "InitConfiguration"} | own,
            api | {"kind": "ClusterConfiguration"} | shared,
        ]
        config = self.server.write("/kubeadm.yaml", "\n---\n".join(map(json.dumps, documents)))

        def phases(*names):
            for name in names:
                command = self._binaries / "kubeadm", "init", "phase", *name.split()
                self.namespace.run(*command, f"--config={config}")

        phases("certs all", "kubeconfig all", "etcd local", "control-plane all")
        wait_for(lambda: self.kubectl("get", "--raw=/readyz").returncode == 0, 240)
        phases("upload-config kubeadm", "bootstrap-token")
        self.kubectl(
            *("-n=kube-system", "create", "configmap", "kubelet-config"),
            '--from-literal=kubelet={"apiVersion":"kubelet.config.k8s.io/v1beta1",'
            '"kind":"KubeletConfiguration"}',
            check=True,
        )
        # A joining kubeadm finds etcd through the pod that kubelet would have made.
        note = f"kubeadm.kubernetes.io/etcd.advertise-client-urls=https://{self.address}:2379"
        pod = "-n=kube-system", "run", "etcd", "--image=none", f"--annotations={note}"
        labels = "--labels=component=etcd,tier=control-plane"
        wait_for(lambda: self.kubectl(*pod, labels).returncode == 0, 120)

    def kubectl(self, *arguments, login="/etc/kubernetes/super-admin.conf", check=False):
        flags = f"--kubeconfig={login}", f"--cache-dir={self.server / '/cache'}"
        command = [*self.namespace.prefix, self._binaries / "kubectl", *flags, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert not (check and done.returncode), done.stderr
        return done

    def _be_kubelet(self):
        while not self._ended.wait(0.1):
            if self._restart_request.exists():
                for pod in reversed(self._pods):
                    self._stop(pod)
                self.while_stopped()
                self._restart_request.unlink()
            for pod in self._pods:
                try:
                    (self._keep_running if self.is_on else self._stop)(pod)
                except FileNotFoundError:  # Its manifest is gone.
                    self._stop(pod)

    def _keep_running(self, pod):
        manifest = (self.server / f"/etc/kubernetes/manifests/{pod}.yaml").read_text()
        process, started_from = self._running.get(pod, (None, None))
        if process and process.poll() is not None:
            self.crashes.append(pod)
            time.sleep(1)
        elif manifest == started_from or "\nstatus:" not in manifest:  # That is its last key.
            return
        self._stop(pod)
        program, *flags = yaml.safe_load(manifest)["spec"]["containers"][0]["command"]
        if pod == "kube-controller-manager":
            flags = [flag for flag in flags if not flag.startswith("--controllers=")]
            flags += _SMALL_CONTROLLER_MANAGER
        program = self._etcd if pod == "etcd" else self._binaries / program
        self._running[pod] = self.namespace.start(self.server.root, program, *flags), manifest

    def _stop(self, pod):
        if process := self._running.pop(pod, (None,))[0]:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            process.kill()
            process.wait()


def join_command(binaries):
    """The phases of `kubeadm join --control-plane` that need no kubelet."""
    kubeadm = f"{binaries}/kubeadm join phase"
    own = "--control-plane --apiserver-advertise-address={node-ip} --node-name={node-name}"
    discovery = "{endpoint} --token={join-token} --discovery-token-ca-cert-hash={ca-hash}"
    steps = (
        f"{kubeadm} control-plane-prepare all {discovery} {own}",
        f"{kubeadm} etcd-join {own}",
    )
    return ["sh", "-ec", "\n".join(steps)]
