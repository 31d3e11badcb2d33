"""What is published, seen through a CD image and the provider that reads it."""

import gzip
import io
import json
import os
import stat

import pycdlib
import pytest

from ebc_core.userdata.named_files import load_files
from support import servers
from support.ignition import config, file, refers
from support.node import HI, OK
from support.publishing import PROGRAM, refusal

PROXY = {"proxy": {"httpsProxy": "http://proxy.test:3128", "noProxy": ["a.test"]}}
REMOTE = "https://remote.test/config"


def keys(*names):
    return config(users=[{"name": "core", "sshAuthorizedKeys": list(names)}])


def written(node, *documents):
    return [node.write(f"/in/{number}", each) for number, each in enumerate(documents)]


def insert(node, image):
    """Put the disc's one file where the mounted disc would be, and give its content."""
    disc, content = pycdlib.PyCdlib(), io.BytesIO()
    disc.open(str(image))
    ((_, _, (name,)),) = disc.walk(rr_path="/")
    disc.get_file_from_iso_fp(content, rr_path=f"/{name}")
    disc.close()
    return node.write(f"/media/cdrom/{name}", content.getvalue()).read_bytes()


def publish(node, *arguments, **options):
    image = node / "out.iso"
    done = node.run(PROGRAM, "iso", *arguments, "--output", image, **options)
    assert done.stdout == f"{image}\n"
    assert stat.S_IMODE(image.stat().st_mode) == 0o600
    return insert(node, image), done.stderr


@pytest.mark.parametrize("data", [b"\xef\xbb\xbf# note\r\n" + OK, gzip.compress(OK, mtime=1)])
def test_one_file_is_published_byte_for_byte(node, data):
    assert publish(node, *written(node, data)) == (data, "")
    assert node.provide("vmware-cd-rom") == HI


def test_stdin_as_an_ovf_environment(node):
    text = '"/><Property key="x"/> & é\n'
    content, _ = publish(node, "--ovf", stdin=f"settings.motd = {json.dumps(text)}")
    assert content.startswith(b"<?xml")
    assert node.provide("vmware-cd-rom") == {"motd": text}


LAYERS = {
    "toml": (b"[settings", 'settings = {motd = "a", x = {y = 1, z = [1]}}', "settings.x.z = [2]"),
    "json": (b"[settings", '{"settings": {"motd": "a"}}', "settings.x = 1"),
    "ignition": (b'{"ignition"', keys("a"), gzip.compress(config(files=[file("/a", "")]).encode())),
    "arrays that Ignition would join": (b"[settings", keys("a"), keys("b")),
    "two generations": (b"[settings", config("2.3.0", PROXY), config("3.1.0", PROXY)),
    "cloud-init's formats": (
        b"MIME",
        "#cloud-config\npassword: a\nruncmd: [a]\npackages: [a]",
        "#cloud-config\r\nchpasswd: {expire: false}\r\nlocale: C",
        "#!/bin/sh\nA=1",
        '{"settings": {"provision": {"packages": {"install": {"b": true}}}}}',
    ),
    "references": (b"MIME", keys("a"), refers(REMOTE), keys("b"), "settings.a = 1\r\n", "# none"),
}


@pytest.mark.parametrize("case", LAYERS)
def test_several_files_decode_to_what_check_gives(node, case):
    start, *documents = LAYERS[case]
    paths = written(node, *documents)
    content, stderr = publish(node, *paths)
    assert content.startswith(start)
    assert load_files([node / "media/cdrom/user-data"])[1] == load_files(paths)[1]
    assert stderr.count("is not checked") == (case == "references")
    assert ("there is no user data in" in stderr) == ("# none" in documents)
    only_ours = case in ("arrays that Ignition would join", "two generations")
    assert ("only early-boot-config reads" in stderr) == only_ours


@pytest.mark.parametrize("others", [(), (OK,)])
def test_a_template_and_an_include_are_left_for_the_machine(node, others):
    for text in ('## template: jinja\n#!/bin/sh\nA="{{ v1.region }}"', f"#include {REMOTE}"):
        assert text.encode() in publish(node, *written(node, text, *others))[0]


def test_references_are_left_for_the_machine(node, serve):
    remote = serve(servers.site({"/c": keys("remote")}))
    paths = written(node, keys("first"), refers(f"{remote.url}/c"), OK)
    publish(node, *paths)
    assert remote.requests == []
    settings = node.provide("vmware-cd-rom")
    assert settings == load_files(paths, fetch=True)[1]
    assert settings == HI | {"provision": {"users": {"core": {"ssh-authorized-keys": ["remote"]}}}}


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([OK, "[settings]\nmotd = CANARY"], "in/1: TOML error at line 2"),
        (["settings.provision.filez = {}"], "filez"),
        (["# nothing\n"], "there is no user data in"),
        (
            [refers(REMOTE, ignition=PROXY), config(ignition=PROXY)],
            "settings.provision.fetch.no-proxy would not layer",
        ),
    ],
)
def test_bad_input_leaves_the_old_image(node, documents, message):
    image = node.write("/out.iso", "old")
    assert message in refusal(node, "iso", *written(node, *documents), "-o", image)
    assert image.read_text() == "old"


def test_the_image_replaces_nothing_but_an_image(node):
    (source,) = written(node, OK)
    os.mkfifo(node / "pipe")
    assert "one of the input files" in refusal(node, "iso", source, "-o", source, code=2)
    assert "not a regular file" in refusal(node, "iso", source, "-o", node / "pipe", code=2)
    assert source.read_bytes() == OK
    assert (node / "pipe").is_fifo()


def test_the_image_on_stdout(node):
    with open(node / "piped.iso", "wb") as image:
        node.run(PROGRAM, "iso", "-o", "-", stdin=OK.decode(), stdout=image)
    assert insert(node, node / "piped.iso") == OK
