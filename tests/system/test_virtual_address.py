"""The example's virtual address, with a real keepalived on two nodes. openssl answers /readyz."""

import json
import tomllib
from contextlib import ExitStack

import pytest

from support import tls
from support.node import REPOSITORY, wait_for
from system.rig import cache
from system.rig.namespaces import Namespace

pytestmark = pytest.mark.long

_LIBRARIES = "libnl-3-200", "libnl-genl-3-200", "libnftnl11", "libsnmp40", "libsensors5", "libpci3"


@pytest.fixture(scope="session")
def keepalived():
    root = cache.unpacked("keepalived", *_LIBRARIES)
    libraries = f"{root}/usr/lib/x86_64-linux-gnu:{root}/lib/x86_64-linux-gnu"
    return "env", f"LD_LIBRARY_PATH={libraries}", root / "usr/sbin/keepalived"


def test_the_address_goes_to_a_server_that_is_ready(keepalived, private, tmp_path):
    example = tomllib.loads((REPOSITORY / "examples/kubeadm/virtual-address.toml").read_text())
    (file,) = example["settings"]["provision"]["files"].values()
    (config := tmp_path / "keepalived.conf").write_text(file["contents"])
    endpoint = example["settings"]["cluster"]["endpoint"]
    tls.authority(tmp_path)
    private.ip("link add bridge0 type bridge", "addr add 192.0.2.1/24 dev bridge0")
    private.ip("link set bridge0 up")

    def holders():
        shown = [json.loads(each.run("ip", "-json", "addr", "show", "eth0")) for each in nodes]
        return [
            (number, address["scope"])
            for number, (link,) in enumerate(shown)
            for address in link["addr_info"]
            if endpoint.startswith(f"{address['local']}:")
        ]

    with ExitStack() as stack:
        nodes = [stack.enter_context(Namespace()) for _ in range(2)]
        for number, node in enumerate(nodes):
            node.ip("link delete eth0")
            private.ip(f"link add n{number} type veth peer name eth0 netns {node.pid}")
            private.ip(f"link set n{number} master bridge0 up")
            node.ip(f"addr add 192.0.2.{10 + number}/24 dev eth0", "link set eth0 up")
            node.run("mount", "--no-mtab", "--types=tmpfs", "none", "/run")
            flags = "--dont-fork", "--log-console", "--no-syslog", "--vrrp", f"--use-file={config}"
            process = node.start(tmp_path, *keepalived, *flags)
            stack.callback(process.wait)
            stack.callback(process.terminate)
        for number in (1, 0):
            serve = "s_server", "-accept", "6443", "-www", "-cert", "server.pem"
            api = nodes[number].start(tmp_path, "openssl", *serve)
            wait_for(lambda number=number: holders() == [(number, "link")], 60)
            private.run("curl", "-fsk", "--retry", "5", "--max-time", "5", f"https://{endpoint}/")
            api.terminate()
        wait_for(lambda: not holders(), 60)
