"""Finding a provider, tracing it, and a site's own pair of providers."""

import re

import pytest

from support.node import BIN, REPOSITORY
from support.servers import imds, site

TEMPLATE = """## template: jinja
#cloud-config
write_files: [{path: /id, content: '{{ v1.instance_id }}'}]
"""


def test_the_listed_path_runs_and_traces_each_request(node, serve):
    files = serve(site({"/a?signature=CANARY": "settings.motd = 'hi'"}))
    service = serve(imds(f"#include\nhttp://me:CANARY@{files.host}/a?signature=CANARY\n"))
    node.link_providers("40-ec2-imds")
    listed = node.ebc("providers")
    assert "--log-level trace" in listed.stderr
    env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": service.url}
    log = node.run(listed.stdout.split()[1], "--log-level", "trace", env=env).stderr
    assert re.findall(r"trace: (\w+) (\S+): HTTP (\d+)", log) == [
        *((x.command, service.url + x.path, "200") for x in service.requests),
        ("GET", f"{files.url}/a", "200"),
    ]
    assert len(service.requests) > 1 and "CANARY" not in log


def test_the_manuals_two_providers_give_a_template_its_facts(node):
    page = (REPOSITORY / "docs/reference/providers.md").read_text()
    for script in re.findall(r"(?ms)^```sh\n(.*?)^```", page)[1:3]:
        node.write(script.splitlines()[1].removeprefix("# "), script, 0o755)
    node.write("/run/site/user-data", TEMPLATE)
    facts = node.write("/run/site/instance-id", "i-7\n")
    assert node.ebc("show", 'provision.files."/id".contents').stdout == '"i-7"\n'
    facts.write_text("\n")
    log = node.ebc("show").stderr
    assert "no provider of facts gives it" in log and "did you mean" not in log


@pytest.mark.slow
def test_without_vmwares_tools_a_disc_is_still_read(node):
    node.dmi(sys_vendor="VMware, Inc.", product_uuid="4210")
    node.link_providers("30-vmware-cd-rom", "35-vmware-facts", "40-vmware-guestinfo")
    env = {"PATH": str(BIN)}
    assert "install open-vm-tools" in node.ebc(code=1, env=env).stderr
    node.write("/media/cdrom/user-data", "settings.motd = 'hi'")
    node.ebc("boot", env=env)
    status = node.ebc("status").stdout
    assert status.startswith("degraded") and "install open-vm-tools" in status
    assert node.settings()["motd"] == "hi"
    node.run("vmware-check-in", env=env)


def test_a_nocloud_disc_on_qemu_brings_no_word_of_vmware(node):
    node.dmi(sys_vendor="QEMU")
    for folder in ("/media/cdrom", "/run/early-boot-config/media/cidata"):
        node.write(f"{folder}/user-data", "#cloud-config\ntimezone: UTC\n")
        node.write(f"{folder}/meta-data", "instance-id: i-1\n")
    log = node.ebc("--variant", "generic").stderr
    assert "40-nocloud" in log and "vmware" not in log.lower()
