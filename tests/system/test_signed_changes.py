"""An image with allowed signers: later boots, expiry, and the rarer ways in."""

import base64
import gzip
import json

import pytest

from ebc_core import state
from support import azure, vmware
from support.clouds import put_on
from support.instances import SEED, Machine, key
from support.keys import IDENTITIES, SIGNERS, Identity, Signer, mime
from support.node import HI, OK, USER_DATA
from support.platforms import URL
from support.servers import site

UNSIGNED = "this is not signed"
PAST = "2020-01-01T00:00:00Z"


@pytest.fixture
def owner(node, tmp_path):
    signer = Signer(tmp_path / "owner")
    node.write(SIGNERS, signer.line)
    return signer


def config(name):
    files = f"write_files: [{{path: /etc/owner, content: {name}}}]"
    return f"#cloud-config\nssh_authorized_keys: [{key(name)}]\nruncmd: [id]\n{files}\n"


def give(machine, id, user_data, vendor_data=""):
    machine.node.write(f"{SEED}/meta-data", f"instance-id: {id}\npublic-keys: [{key('cloud')}]")
    machine.node.write(f"{SEED}/user-data", user_data)
    machine.node.write(f"{SEED}/vendor-data", vendor_data)


def generation(node):
    return json.loads((node / state.INSTANCE).read_text())["generation"]


def test_no_edit_counts_without_a_valid_signature(node, owner, tmp_path):
    machine, identity, theirs = Machine(node), Identity(tmp_path / "age"), config("mallory")
    node.write(f"{IDENTITIES}/image", identity.text, 0o600)
    node.write("/theirs", theirs)
    give(machine, "first", owner.sign(config("alice")))
    machine.run()
    first = generation(node)
    edits = [
        owner.sign(theirs, PAST),
        Signer(tmp_path / "stranger").sign(theirs),
        gzip.compress(theirs.encode()),
        identity.encrypt(theirs),
        mime(owner.sign(config("alice")), theirs),
        owner.sign("#include /theirs"),
        mime("[settings]\n"),
    ]
    for number, edit in enumerate(edits):
        for id in ("first", f"edit-{number}"):
            give(machine, id, edit, vendor_data=theirs)
            machine.run(code=None)
            assert machine.state()[:2] == (["alice"], "alice"), (number, id)
        machine.run("rerun", 1)
        assert machine.state()[:2] == (["alice"], "alice") and generation(node) == first
    packed = owner.sign(identity.encrypt(gzip.compress(config("bob").encode())))
    give(machine, "last", gzip.compress(packed.encode()), vendor_data=theirs)
    machine.run()
    assert machine.state()[:2] == (["bob"], "bob")


def test_an_expired_signature_survives_a_reboot_and_opens_no_clone(node, owner):
    machine = Machine(node)
    give(machine, "one", owner.sign(config("alice")))
    machine.run()
    give(machine, "one", owner.sign(config("alice"), PAST))
    machine.run()
    assert machine.run("status").stdout.startswith("ok")
    assert "expired" in machine.run("rerun", 1).stderr and machine.owners() == ["alice"]
    machine.move(uuid=2, links=[2])
    give(machine, "two", owner.sign(config("alice"), PAST))
    assert "expired" in machine.run(code=1).stderr
    assert machine.run("status", 1).stdout.startswith("safe mode") and machine.owners() == []


def test_erased_guestinfo_does_not_vouch_for_a_new_id(node, owner):
    def give_guestinfo(id, user_data):
        values = {"guestinfo.metadata": f"instance-id: {id}", "guestinfo.userdata": user_data}
        vmware.guestinfo(node, values)

    machine = Machine(node, "vmware")
    give_guestinfo("one", owner.sign(config("alice")))
    machine.run()
    first = generation(node)
    give_guestinfo("one", "---")
    machine.run("rerun")
    give_guestinfo("two", "---")
    assert "no signed user data came with it" in machine.run().stderr
    assert "no signed user data came with it" in machine.run("rerun").stderr
    assert (generation(node), machine.owners()) == (first, ["alice"])
    give_guestinfo("two", owner.sign(config("bob")))
    machine.run()
    assert machine.owners() == ["bob"]


def test_files_that_were_signed_apart_can_be_published_together(node, owner):
    texts = ("#cloud-config\nwrite_files: [{path: /a}]", "#cloud-config\nwrite_files: [{path: /b}]")
    files = [node.write(f"/{n}", owner.sign(text)) for n, text in enumerate(texts)]
    packed = node.write(USER_DATA, node.run("ebc-publish", "pack", *files, "-o-").stdout)
    node.ebc("check", "--signers", node / SIGNERS, packed)
    node.ebc("--variant=metal")
    assert sorted(node.settings()["provision"]["files"]) == ["/a", "/b"]
    node.write(USER_DATA, mime("[settings]\n"))  # It must not pass for a required provider's data.
    assert UNSIGNED in node.refusal("local-file")


def test_openstacks_injected_files_are_left_out(node, owner):
    drive = f"{state.MEDIA}/config-2/openstack"
    injected = [{"path": "/etc/injected", "content_path": "/content/0"}]
    node.write(f"{drive}/latest/meta_data.json", json.dumps({"uuid": "a", "files": injected}))
    node.write(f"{drive}/content/0", "unsigned")
    node.write(f"{drive}/latest/user_data", owner.sign(OK))
    assert "cannot be signed" in node.ebc("--variant=openstack").stderr
    assert node.settings()["motd"] == "hi" and "provision" not in node.settings()


@pytest.mark.parametrize("argument", ["early-boot-config.url", "ignition.config.url"])
def test_the_other_kernel_arguments(node, owner, argument):
    def give_url(data):
        node.write("/proc/cmdline", f"{argument}=data:;base64,{base64.b64encode(data).decode()}")

    give_url(OK)
    assert UNSIGNED in node.refusal("kernel-url")
    give_url(owner.sign(OK).encode())
    assert node.provide("kernel-url") == HI


def test_a_seed_in_etc_cloud_needs_a_signature_like_any_seed(node, owner):
    def give_seed(text):
        seed = {"datasource": {"NoCloud": {"user-data": text}}}
        node.write("/etc/cloud/cloud.cfg.d/90-seed.cfg", json.dumps(seed))

    machine = Machine(node)
    give_seed(config("alice"))
    assert UNSIGNED in machine.run(code=1).stderr
    give_seed(owner.sign(config("alice")))
    machine.run()
    assert machine.owners() == ["alice"]


def test_azures_disc_gives_neither_unsigned_data_nor_a_password(node, serve, owner):
    put_on(node, serve, "azure")
    node.write(f"{azure.DISC}/ovf-env.xml", azure.environment(OK))
    assert UNSIGNED in node.ebc("--variant=azure", code=1).stderr
    node.write(f"{azure.DISC}/ovf-env.xml", azure.environment(owner.sign(OK).encode()))
    node.ebc("--variant=azure")
    assert node.settings()["motd"] == "hi"
    assert not {"password-hash", "users", "admin"} & set(node.settings()["platform"])


def test_maas(node, serve, owner):
    items = {"instance-id": "a", "local-hostname": "web", "public-keys": key("cloud")}
    folder = "/2012-03-01"
    pages = {f"{folder}/meta-data/{name}": text for name, text in items.items()}
    pages[f"{folder}/meta-data/vendor-data"] = "cloud-init: settings.vendor = 1"
    node.env[URL] = url = serve(site(pages)).url
    source = {"metadata_url": url, "consumer_key": "a", "token_key": "b", "token_secret": "c"}
    node.write("/etc/cloud/cloud.cfg", json.dumps({"datasource": {"MAAS": source}}))
    machine = Machine(node, "maas")
    pages[f"{folder}/user-data"] = config("mallory")
    assert UNSIGNED in machine.run(code=1).stderr and machine.owners() == []
    pages[f"{folder}/user-data"] = owner.sign(config("alice"))
    machine.run()
    assert machine.owners() == ["alice"] and "vendor" not in node.settings()


def test_signers_that_powershell_saved(node, owner):
    signers = node.write(SIGNERS, owner.line.encode("utf-16"))
    done = node.ebc("check", "--signers", signers, "-", stdin=owner.sign(OK), code=1)
    assert "is UTF-16; save it as UTF-8" in done.stderr
