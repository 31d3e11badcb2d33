"""An image with allowed signers, against the real ssh-keygen: each way in, signed and not."""

import base64
import gzip
import json
import os
import re
import time
from urllib.parse import quote

import pytest

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Facts, Origin
from support import vmware
from support.clouds import put_on
from support.ignition import digest, refers
from support.instances import KEYS, SEED, Machine, key
from support.keys import SIGNERS, Signer, as_bytes, mime, tool
from support.node import HI, OK, REPOSITORY, USER_DATA
from support.platforms import PLATFORMS
from support.servers import site

UNSIGNED = "this is not signed"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return Signer(folder / "owner"), Signer(folder / "stranger")


@pytest.fixture
def owner(node, keys):
    node.write(SIGNERS, keys[0].line)
    return keys[0]


def at_boot(data, meta_data=None):
    facts = Facts({"name": "nocloud", "hostname": "web", "ssh-keys": [key("x")]}, meta_data or {})
    return decode(as_bytes(data), "it", origin=Origin(lambda: facts, at_boot=True))


def refusal(data, *more):
    with pytest.raises(Failure) as caught:
        at_boot(data, *more)
    return str(caught.value)


def test_pack_writes_what_the_manual_describes_and_ssh_keygen_verifies(node, owner):
    content = gzip.compress(OK)
    node.run(
        "ebc-publish", "pack", node.write("/a", content), "--sign", owner.path, "-o", node / "b"
    )
    text = (node / "b").read_text()
    assert text == owner.sign(content)
    block, signature = re.split("(?=-----BEGIN SSH)", text)
    flags = ("-f", node / SIGNERS, "-I", "owner", "-n", "early-boot-config")
    tool("ssh-keygen", "-Y", "verify", *flags, "-s", node.write("/sig", signature), stdin=block)


def test_a_document_that_an_earlier_release_signed(node):
    sample = REPOSITORY / "tests/stored/0.3.0/signed"
    node.write(SIGNERS, (sample / "allowed-signers").read_text())
    assert at_boot((sample / "user-data").read_bytes()) == HI


def test_a_document_as_users_save_it(owner):
    content = 'settings.motd = """a\r\nb """'
    text, expected = owner.sign(content), at_boot(owner.sign(content))
    saved = (
        *(text.replace("\n", "\r\n"), text.replace("\n", "\r"), text + "\n", text.rstrip()),
        *("\ufeff" + text, "\n  " + text.replace("\n", " \n  "), gzip.compress(text.encode())),
        *(mime(("Content-Type: application/x-signed\n", text)), owner.sign(text)),
    )
    assert expected == {"motd": "a\nb "}
    assert [at_boot(each) for each in saved] == [expected] * len(saved)


def test_signatures_that_do_not_count(owner, keys):
    text, future = owner.sign(OK), owner.sign(OK, "2200-01-01T00:00:00Z")
    other = base64.b64encode(b'settings.motd="no"').decode()
    fingerprint = tool("ssh-keygen", "-lf", keys[1].path).split()[1].decode()
    assert at_boot(future) == HI
    assert "has been changed" in refusal(text.replace(base64.b64encode(OK).decode(), other))
    assert "has been changed" in refusal(future.replace("2200", "2300"))
    assert "has been changed" in refusal(re.sub("Expires.*", "", future))
    assert "expired at 2020-01-01" in refusal(owner.sign(OK, "2020-01-01T00:00:00Z"))
    assert f"signed with the key {fingerprint}, which" in refusal(keys[1].sign(OK))
    assert "namespace" in refusal(owner.sign(OK, namespace="git"))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("\ufeff# ours\r\n\r\n a@example.test,b KEY \r\n", None),
        ("KEY", None),
        ("* KEY", None),
        ('git namespaces="git" KEY\nboot namespaces="early-boot-config" KEY', None),
        ("nonsense\nowner KEY", None),
        ('git namespaces="git" KEY', "namespace"),
        ('owner valid-before="20200101" KEY', "expired"),
        ("# owner KEY", "names no signer"),
    ],
)
def test_the_file_of_signers(node, owner, lines, expected):
    node.write(SIGNERS, lines.replace("KEY", owner.public))
    assert expected in refusal(owner.sign(OK)) if expected else at_boot(owner.sign(OK)) == HI


def test_a_certificate_of_an_allowed_authority(node, owner, tmp_path):
    builder = Signer(tmp_path / "builder", "ecdsa")
    tool("ssh-keygen", "-s", owner.path, "-I", "a", "-n", "ci@example.test", f"{builder.path}.pub")
    node.write(SIGNERS, f"*@example.test cert-authority {owner.public}")
    flags = ("--sign", f"{builder.path}-cert.pub", "-o-")
    assert at_boot(node.run("ebc-publish", "pack", *flags, stdin=OK.decode()).stdout) == HI
    assert "does not allow" in refusal(builder.sign(OK))


def test_mime_parts(owner):
    one, script = owner.sign(OK), owner.sign("#!/bin/sh\nid\n")
    assert at_boot(mime(one, "", owner.sign("settings.a = 1"))) == HI | {"a": 1}
    assert at_boot(owner.sign(mime(OK, "settings.a = 1"))) == HI | {"a": 1}
    assert "part 2 (text/plain): this is not signed" in refusal(mime(one, "settings.a = 1"))
    assert at_boot(mime(one, ("Content-Type: application/node.eks.aws\n", "settings.a = 1"))) == HI
    header = "Content-Type: text/x-shellscript-per-boot; name=other\n"
    assert (
        at_boot(mime((header, script)))
        == at_boot(script)
        != at_boot(owner.sign(mime((header, script))))
    )


def test_includes_and_pointers(node, serve, owner):
    pages = {"/plain": OK, "/signed": owner.sign(OK)}
    url = serve(site(pages)).url
    pages["/next"] = f"#include {url}/plain"
    for name, content in pages.items():
        node.write(name, content)
        node.write(f"/etc/credstore{name}", content)

    def pinned(path):
        return {"source": url + path, "verification": {"hash": digest(pages[path])}}

    for place in (f"{url}/", "/", "file:///", "credential:"):
        assert at_boot(owner.sign(f"#include {place}signed")) == HI
        assert UNSIGNED in refusal(owner.sign(f"#include {place}plain"))
    for how in ("merge", "replace"):
        for child in (pinned("/plain"), f"{url}/signed", f"data:,{quote(OK)}"):
            assert at_boot(owner.sign(refers(child, how=how))) == HI
        for child in (f"{url}/plain", pinned("/next")):
            assert UNSIGNED in refusal(owner.sign(refers(child, how=how)))
    steered = "#include vault://a/b?address=https://{platform.hostname}"
    assert "could pick the server" in refusal(owner.sign(steered))


def test_a_template_gets_only_plain_words(owner):
    def rendering(expression):
        return owner.sign(
            f"## template: jinja\n#cloud-config\nfinal_message: {{{{ {expression} }}}}"
        )

    given = {"role": "web-1", "net": "10.0.0.0/8", "more": ["a\nruncmd: [id]"], "up": "../a"}
    plain = "v1.local_hostname ~ ds.meta_data.role ~ ds.meta_data.net"
    assert "webweb-110.0.0.0/8" in str(at_boot(rendering(plain), given))
    hostile = ("more[0]", "more | join", "get('up')", "more[0].strip()")
    for expression in (*(f"ds.meta_data.{x}" for x in hostile), "v1.public_ssh_keys[0]"):
        assert "is not signed" in refusal(rendering(expression), given)


def test_a_file_gets_only_plain_words_too(node, owner):
    text = 'settings.provision.files."/a" = { contents = "{platform.region}", template = true }'
    node.write(f"{SEED}/user-data", owner.sign(text))
    node.link_providers("40-nocloud")
    for region, code in (("a; id", 1), ("north", 0)):
        facts = json.dumps({"json": {"platform": {"region": region}}})
        node.shell_provider("35-site-facts", f"echo '{facts}'")
        assert ("is not signed" in node.ebc("boot", code=code).stderr) == bool(code)
        assert (node / "/a").exists() != bool(code)
    assert (node / "/a").read_text() == "north"


UNPINNED = """[settings.provision]
files."/a".contents.source = "https://a.test/a"
files."/b".append = [{ source = "s3://bucket/b" }]
files."/c".contents.source = "file:///media/cdrom/c"
files."/d".contents.source = "vault://a/b?address=https://{platform.hostname}"
commands.e.script.source = "https://a.test/e"
commands.f.script.source = "credential:f"
commands.g.install = ["https://a.test/g.rpm"]
fetch.ca-certificates = [{ source = "https://a.test/ca" }]
luks.h = { device = "/dev/vdb", key-file.source = "https://a.test/h" }
users.i.ssh-import-ids = ["gh:i"]
default-user.ssh-import-ids = ["lp:j"]
[settings.provision.packages]
install = ["https://a.test/k.rpm"]
apt.sources.l.key.source = "https://a.test/l"
apt.sources.m.key-id = "0123456789abcdef"
apt.sources.n.source = "deb [trusted=yes] https://a.test a b"
apt.sources.o.source = "ppa:a/b"
dnf.repos.p = { baseurl = "https://a.test", gpgkey = "https://a.test/key" }
dnf.repos.q = { baseurl = "https://a.test", gpgcheck = false }
"""
PINNED = f"""[settings.provision]
files."/a".contents = {{ source = "https://a.test/a", hash = "{digest("")}" }}
files."/b".contents.source = "aws-ssm:///b/{{platform.region}}"
files."/c".contents.source = "file:///usr/share/c"
commands.d.script.source = "data:,id"
packages.apt.sources.e.key-id = "{"ab" * 20}"
packages.dnf.repos.f = {{ baseurl = "https://a.test", gpgkey = "file:///etc/key" }}
"""


def test_check_and_the_gather_name_every_download_that_is_not_pinned(node, owner):
    def check(text, *flags, code=1):
        done = node.ebc("check", "--format=json", *flags, "-", stdin=text, code=code)
        return [each["message"] for each in json.loads(done.stdout)["errors"]]

    signers, count = ("--signers", node / SIGNERS), UNPINNED.count("\n") - 2
    assert len(check(owner.sign(UNPINNED), *signers)) == count
    assert check(owner.sign(PINNED), *signers, code=0) == check(owner.sign(UNPINNED), code=0) == []
    assert UNSIGNED in check(PINNED, *signers)[0]
    packed = node.run("ebc-publish", "pack", "--sign", owner.path, "-o-", stdin=UNPINNED)
    assert packed.stderr.count("an image with allowed signers refuses this") == count
    node.write(USER_DATA, packed.stdout)
    for command in ((), ("plan",)):
        said = node.ebc("--variant=metal", *command, code=1).stderr
        assert said.count("only what is signed counts here") == count


def test_valid_for(node, owner):
    flags = ("--valid-for=2h", "-o-")
    node.run("ebc-publish", "pack", *flags, stdin=OK.decode(), code=2)
    text = node.run("ebc-publish", "pack", "--sign", owner.path, *flags, stdin=OK.decode()).stdout
    days = {time.strftime("%FT%H", time.gmtime(time.time() + 7200 - late)) for late in (0, 60)}
    assert re.search("Expires: (.{13})", text)[1] in days and at_boot(text) == HI


def local_sources(node, data):
    """Give the data to each source that is no metadata service."""
    encoded = base64.b64encode(as_bytes(data)).decode()
    for path in (USER_DATA, f"{SEED}/user-data"):
        node.write(path, data)
    node.write(f"{SEED}/meta-data", "instance-id: a")
    node.write("/run/credentials/@system/early-boot-config.user-data", data)
    node.write("/proc/cmdline", f"cloud-config-url=data:;base64,{encoded}")
    entry = "/sys/firmware/qemu_fw_cfg/by_name/opt/com.coreos/config"
    node.write(f"{entry}/size", str(len(data)))
    node.write(f"{entry}/raw", data)
    vmware.guestinfo(node, {"guestinfo.userdata": encoded, "guestinfo.userdata.encoding": "b64"})
    drive = f"{state.MEDIA}/config-2/openstack/latest"
    node.write(f"{drive}/user_data", data)
    node.write(f"{drive}/meta_data.json", '{"uuid": "a"}')
    node.write(f"{state.MEDIA}/context/context.sh", f"USER_DATA='{as_bytes(data).decode()}'\n")


def outcomes(node, variant, code):
    node.ebc("--variant", variant, code=code)
    report = json.loads((node / state.REPORTS["gather"]).read_text())
    rows = (row for row in report["providers"] if not re.search("facts|identity", row["name"]))
    return {row["name"]: row["error"] for row in rows if row["outcome"] != "no data"}


def test_each_local_source(node, owner):
    local_sources(node, OK)
    refused = outcomes(node, "generic", 1)
    assert len(refused) == 8, list(refused)
    assert all(UNSIGNED in error for error in refused.values())
    local_sources(node, owner.sign(OK))
    assert outcomes(node, "generic", 0) == dict.fromkeys(refused)
    assert node.settings()["motd"] == "hi"


@pytest.mark.parametrize("variant", PLATFORMS)
def test_each_platform_gives_its_facts_and_nothing_unsigned(node, serve, owner, variant):
    put_on(node, serve, variant, OK)
    (error,) = outcomes(node, variant, 1).values()
    assert UNSIGNED in error
    put_on(node, serve, variant, owner.sign(OK).encode())
    node.ebc("--variant", variant)
    settings, facts = node.settings(), PLATFORMS[variant].facts
    assert settings["motd"] == "hi" and "from-vendor" not in settings
    assert "ssh-" not in json.dumps(settings) and set(settings.get("provision", ())) <= {"network"}
    for name in ("instance-id", "hostname", "tags"):
        assert settings["platform"].get(name) == facts.get(name)


def test_a_seed_that_the_kernel_command_line_names(node, serve, owner):
    pages = {"/user-data": OK, "/meta-data": "", "/vendor-data": owner.sign("settings.vendor = 1")}
    server = serve(site(pages))
    node.write("/proc/cmdline", f"ds=nocloud;s={server.url}/")
    assert UNSIGNED in node.refusal("nocloud")
    pages["/user-data"] = owner.sign(OK)
    assert node.provide("nocloud") == HI | {"vendor": 1}
    node.write("/proc/cmdline", f"early-boot-config.url=vault://a/b?address={server.url}")
    server.requests.clear()
    said = node.refusal("kernel-url", env={"VAULT_TOKEN": "a"})
    assert "only signed user data may refer to a secret" in said and not server.requests


def test_a_sites_provider_passes_a_signed_document_on(node, owner):
    node.shell_provider("40-site", f"exec early-boot-config convert --format provider {node / 'a'}")
    node.write("/a", OK)
    assert UNSIGNED in node.ebc(code=1).stderr
    node.write("/a", owner.sign(OK))
    node.ebc()
    assert node.settings() == HI


@pytest.mark.parametrize("layout", [(), ("--ovf",), ("--nocloud",)])
def test_a_disc(node, owner, layout):
    image = node / "disc.iso"
    node.run("ebc-publish", "iso", *layout, "--sign", owner.path, "-o", image, stdin=OK.decode())
    name = "ovf-env.xml" if "--ovf" in layout else "user-data"
    node.write(f"/media/cdrom/{name}", tool("isoinfo", "-R", "-i", image, "-x", f"/{name}"))
    assert node.provide("vmware-cd-rom") == HI
    node.write(
        f"/media/cdrom/{name}",
        vmware.ovf([("user-data", base64.b64encode(OK).decode())]) if "--ovf" in layout else OK,
    )
    assert UNSIGNED in node.refusal("vmware-cd-rom")


class Owned(Machine):
    def seed(self, id, name, more="", signer=None, addresses=None):
        """The platform offers a key of its own too."""
        super().seed(id, name, more, addresses)
        text = self.read(f"{SEED}/user-data")
        self.node.write(f"{SEED}/user-data", signer.sign(text) if signer else text)
        self.node.write(f"{SEED}/meta-data", f"instance-id: {id}\npublic-keys: [{key('cloud')}]")


@pytest.mark.parametrize("how", ["unsigned", "stranger", "broken", "mixed", "download"])
def test_safe_mode_gives_only_signed_keys(node, serve, owner, keys, how):
    machine, server = Owned(node), serve(lambda _: (200, key("imported")))
    more = {"broken": "timezone: [\n", "download": f"ssh_import_id: ['{server.url}']\n"}
    signer = {"unsigned": None, "stranger": keys[1]}.get(how, owner)
    machine.seed("one", "alice", more.get(how, ""), signer, {1: 7})
    if how == "mixed":
        extra = f"#cloud-config\nssh_authorized_keys: [{key('mallory')}]"
        node.write(f"{SEED}/user-data", mime(extra, machine.read(f"{SEED}/user-data")))
    machine.run(code=1)
    assert machine.run("status", 1).stdout.startswith("safe mode")
    assert machine.owners() == (["alice"] if signer is owner else [])
    assert machine.network() == {1: 7} and not machine.read("/etc/owner") and not server.requests


@pytest.mark.parametrize("has_uuid", [True, False])
def test_an_unsigned_new_id_neither_opens_nor_closes_a_door(node, owner, has_uuid):
    machine = Owned(node)
    if not has_uuid:
        os.remove(node / "/sys/class/dmi/id/product_uuid")
    machine.seed("one", "alice", signer=owner)
    machine.run()
    machine.take_identity()
    machine.seed("two", "mallory")
    assert "no signed user data came with it" in machine.run().stderr
    node.write(f"{SEED}/user-data", "")
    machine.run()
    machine.run("rerun", 1)
    assert machine.state()[:3] == (["alice"], "alice", "kept")
    machine.seed("two", "bob", signer=owner)
    machine.run()
    assert machine.state()[:3] == (["bob"], "bob", "kept" if has_uuid else "renewed")


def test_a_clone_loses_its_originals_logins_and_takes_no_unsigned_ones(node, owner):
    machine = Owned(node)
    machine.seed("one", "alice", signer=owner)
    machine.run()
    machine.take_identity()
    machine.move(uuid=2, links=[2])
    machine.seed("two", "mallory")
    machine.run(code=1)
    assert machine.state()[:3] == ([], "alice", "renewed")


def test_signers_that_are_added_to_a_machine_in_service(node, keys):
    machine = Owned(node)
    machine.seed("one", "alice")
    machine.run()
    node.write(SIGNERS, keys[0].line)
    machine.run("rerun", 1)
    assert sorted(machine.owners()) == ["alice", "cloud"]
    machine.seed("one", "bob", signer=keys[0])
    machine.run("rerun")
    assert machine.owners() == ["bob"]


@pytest.mark.parametrize("id", ["one", "two"])
def test_taking_over_from_cloud_init_runs_nothing_unsigned(node, owner, id):
    machine = Owned(node)
    machine.seed(id, "mallory", "bootcmd: [uptime]\n")
    machine.take_identity()
    node.write("/var/lib/cloud/data/instance-id", "one\n")
    node.write(KEYS, f"{key('alice')}\n")
    machine.install()
    done = machine.run()
    assert UNSIGNED in done.stderr and "bootcmd" not in done.stdout + machine.run().stdout
    assert machine.state()[:3] == (["alice"], "", "kept")


def test_what_a_boothook_writes_needs_its_own_signature(machine, keys):
    hook = "#cloud-boothook\n#!/bin/sh\ncp /fetched /etc/included\n"
    boot = "install -D /dev/null /run/systemd/container; early-boot-config --variant metal boot"
    machine.write(SIGNERS, keys[0].line)
    machine.write(USER_DATA, keys[0].sign(mime(hook, "#include /etc/included")))
    machine.write("/fetched", script := "#!/bin/sh\necho ran >>/trace\n")
    assert f"/etc/included: {UNSIGNED}" in machine.sh(boot, code=1)
    machine.write("/etc/included", keys[0].sign(script))
    machine.write("/fetched", keys[0].sign(script))
    machine.sh(f"rm -r /run/early-boot-config*; {boot}")
    assert machine.trace() == ["ran"]
