"""A server with a real etcd member on loopback.

Scripts stand in for kubeadm, a thread for kubelet, and etcd's own health for the API server's.
"""

import os
import signal
import subprocess
from contextlib import suppress

from support.cluster import Server

MANIFEST = "/etc/kubernetes/manifests/etcd.yaml"
_FLAGS = """--name={{node-name}} --data-dir=/state/etcd --client-cert-auth --peer-client-cert-auth
--listen-client-urls=https://{{node-ip}}:{client} --advertise-client-urls=https://{{node-ip}}:{client}
--listen-peer-urls=https://{{node-ip}}:{peer} --initial-advertise-peer-urls=https://{{node-ip}}:{peer}
--cert-file=server.crt --key-file=server.key --trusted-ca-file=ca.crt
--peer-cert-file=peer.crt --peer-key-file=peer.key --peer-trusted-ca-file=ca.crt"""


class Plane(Server):
    def __init__(self, root, number, ports, **settings):
        client, peer = ports
        self.address, self._client, self.is_on = f"127.0.0.{10 + number}", client, True
        self._etcdctl = (
            f"ETCDCTL_API=3 etcdctl --endpoints=https://127.0.0.10:{client} --cacert=ca.crt "
            "--cert=healthcheck-client.crt --key=healthcheck-client.key --command-timeout=2s"
        )
        own, manifest = f"https://{{node-ip}}:{peer}", f"{root}{MANIFEST}"
        flags = _FLAGS.format(client=client, peer=peer).replace("\n", " ")
        write = f"""install -D /dev/null {manifest}.new
            echo {flags} $more >{manifest}.new; mv {manifest}.new {manifest}"""
        stopped = f"while [ -e {root}/running ]; do sleep 0.1; done"
        scripts = {
            "init": f"more=--initial-cluster={{node-name}}={own}\n{write}",
            "join": f"""cd {root}/etc/kubernetes/pki/etcd
                until added=$({self._etcdctl} member add {{node-name}} --learner --peer-urls={own})
                do sleep 0.5; done
                eval "$(echo "$added" | grep ^ETCD_)"
                more="--initial-cluster=$ETCD_INITIAL_CLUSTER --initial-cluster-state=existing"
                {write}
                id=$(echo "$added" | awk '/^Member/ {{ print $2 }}')
                until {self._etcdctl} member promote $id; do sleep 0.2; done
                if rm {root}/cut; then kill -9 $PPID; fi""",
            "cleanup": f"rm -f {manifest}; {stopped}; rm -rf {root}/state/etcd",
        }
        move = f'sed -i "s/$EBC_OLD_ADDRESS/$EBC_NEW_ADDRESS/g" {manifest}; sleep 0.5'
        super().__init__(
            root,
            node_name=f"cp-{number}",
            node_ip=self.address,
            endpoint="127.0.0.1:1",
            state={"path": "/state"},
            restart_command=["sh", "-ec", move],
            ready_command=["sh", "-ec", f"cd {root}/etc/kubernetes/pki/etcd; {self._ask_self()}"],
            bootstrap={f"{name}-command": ["sh", "-ec", text] for name, text in scripts.items()}
            | {"claim-timeout": 1},
            **settings,
        )

    def _ask_self(self):
        return f"{self._etcdctl.replace('127.0.0.10', '{node-ip}')} get health"

    def etcdctl(self, command):
        """Ask the first server's member. None if that fails."""
        done = subprocess.run(
            f"{self._etcdctl} {command}", shell=True, cwd=self.pki / "etcd", capture_output=True
        )
        return None if done.returncode else done.stdout.decode()

    def be_kubelet(self, has_ended):
        process, started_from = None, None
        while not has_ended.wait(0.05) or process:
            wanted = None
            with suppress(FileNotFoundError):
                if self.is_on and not has_ended.is_set():
                    wanted = (self / MANIFEST).read_text()
            if wanted == started_from:
                continue
            if process:
                process.send_signal(signal.SIGKILL)
                process.wait()
                (self / "/running").unlink()
            process, started_from = wanted and self._start_etcd(wanted), wanted

    def _start_etcd(self, flags):
        self.write("/running", "")
        words = flags.replace("--data-dir=", f"--data-dir={self.root}").split()
        # Every connection on loopback comes from 127.0.0.1, which each peer certificate names.
        with open(self / "/etcd.log", "a") as log:
            return subprocess.Popen(
                ["etcd", *words],
                cwd=self.pki / "etcd",
                stderr=log,
                env={"PATH": os.environ["PATH"]},
            )
