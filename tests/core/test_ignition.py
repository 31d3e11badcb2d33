"""Ignition configs as settings.provision."""

import json
import random

import jsonschema
import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_core.userdata.decode import decode
from support.ignition import config, data, digest, file, packed, refers
from support.node import DEFAULTS, OK, OVERRIDES, SETTINGS, USER_DATA
from support.vmware import guestinfo

OLD = "2.3.0"
VERSIONS = [*(f"2.{n}.0" for n in range(5)), *(f"3.{n}.0" for n in range(7))]


def provision(*documents):
    layers = [
        Layer(f"l{n}", "", decode(text.encode(), f"l{n}")) for n, text in enumerate(documents)
    ]
    return validated(layers).get("provision", {})


def family(parent, *children, version="3.3.0"):
    inline = (data(config(version, **child)) for child in children)
    return refers(*inline, version=version, **parent)


@pytest.mark.parametrize("version", VERSIONS)
def test_every_version(version):
    found = provision(config(version, files=[file("/a", "x+y %é", mode=0o640)]))["files"]["/a"]
    assert (found["contents"], found["mode"]) == ("x+y %é", 0o640)


TRANSLATED = {
    "a primary group may be an id, which Ignition spells as text": (
        config(users=[{"name": "a", "primaryGroup": "900"}]),
        {"users": {"a": {"primary-group": 900}}},
    ),
    "one string may hold several keys, or several groups": (
        config(
            users=[{"name": "a", "sshAuthorizedKeys": ["k\r\nl\n", "m\n"], "groups": ["b,c", "10"]}]
        ),
        {"users": {"a": {"ssh-authorized-keys": ["k", "l", "m\n"], "groups": ["b", "c", 10]}}},
    ),
    "a hard link's target is found from the root": (
        config(links=[{"path": "/srv/l", "target": "a", "hard": True}]),
        {"links": {"/srv/l": {"target": "/a", "hard": True, "overwrite": False}}},
    ),
    "3: overwrite is off": (
        config(files=[file("/a", "x")], links=[{"path": "/l", "target": "a"}]),
        {
            "files": {"/a": {"contents": "x", "overwrite": False}},
            "links": {"/l": {"target": "a", "overwrite": False}},
        },
    ),
    "3: no source keeps the file": (config(files=[file("/a", {})]), {"files": {"/a": {}}}),
    "2: no source keeps the file, and no mode is left to the default": (
        config(OLD, files=[file("/a", filesystem="root")]),
        {"files": {"/a": {}}},
    ),
    "2: new parents are like the directory": (
        config(OLD, directories=[{"path": "/d/", "mode": 448, "user": {"id": 7}}]),
        {"directories": {"/d": {"mode": 448, "user": 7, "parents": True}}},
    ),
    "2: entries act in order": (
        config(
            OLD,
            files=[
                file("/a", "0", mode=384),
                file("/a", "1", mode=420),
                file("/a", "2", append=True),
                file("/b", "3", append=True),
            ],
        ),
        {"files": {"/a": {"contents": "1", "mode": 420, "append": ["2"]}, "/b": {"append": ["3"]}}},
    ),
    "2: two entries for one unit": (
        config(
            OLD,
            units=[
                {"name": "k.service", "enable": True, "contents": "U", "mask": False},
                {"name": "k.service", "dropins": [{"name": "a.conf", "contents": "D"}]},
                {"name": "k.service", "dropins": [{"name": "empty.conf", "contents": ""}]},
            ],
        ),
        {"units": {"k.service": {"enabled": True, "contents": "U", "dropins": {"a.conf": "D"}}}},
    ),
    "2: networkd": (
        config(
            OLD,
            networkd={
                "units": [{"name": "e.network", "dropins": [{"name": "d.conf", "contents": "D"}]}]
            },
        ),
        {"files": {"/etc/systemd/network/e.network.d/d.conf": {"contents": "D", "mode": 420}}},
    ),
    "2: create, and keys from two entries": (
        config(
            OLD,
            users=[
                {"name": "u", "create": {"uid": 5, "homeDir": "/h"}, "sshAuthorizedKeys": ["a"]},
                {"name": "u", "sshAuthorizedKeys": ["b", "a"], "shell": ""},
            ],
        ),
        {"users": {"u": {"uid": 5, "home-dir": "/h", "ssh-authorized-keys": ["a", "b"]}}},
    ),
    "2: a child replaces a file whole": (
        family(
            {"files": [file("/a", "p", mode=384, user={"id": 1})]},
            {"files": [file("/a", "c", mode=420)]},
            version=OLD,
        ),
        {"files": {"/a": {"contents": "c", "mode": 420}}},
    ),
    "3: a child merges field by field": (
        family(
            {"files": [file("/a", "p", mode=384, overwrite=True, append=[{"source": "data:,1"}])]},
            {"files": [file("/a", "c", append=[{"source": "data:,2"}])]},
        ),
        {"files": {"/a": {"contents": "c", "mode": 384, "overwrite": True, "append": ["1", "2"]}}},
    ),
    "3: paths share one key space": (
        family({"files": [file("/a", "p", mode=384)]}, {"directories": [{"path": "/a"}]}),
        {"directories": {"/a": {}}},
    ),
    '3: "" clears the compression': (
        family(
            {"files": [file("/a", packed(b"p"))]},
            {"files": [file("/a", {"source": "data:,c", "compression": ""})]},
        ),
        {"files": {"/a": {"contents": "c", "overwrite": False}}},
    ),
    "3: a header without a value removes the parent's": (
        family(
            {
                "files": [
                    file(
                        "/a", {"source": "http://h/", "httpHeaders": [{"name": "A", "value": "1"}]}
                    )
                ]
            },
            {"files": [file("/a", {"httpHeaders": [{"name": "A"}, {"name": "B", "value": "2"}]})]},
        ),
        {
            "files": {
                "/a": {
                    "contents": {"source": "http://h/", "headers": {"B": "2"}},
                    "overwrite": False,
                }
            }
        },
    ),
    "depth first": (
        refers(
            data(
                family({"groups": [{"name": "g", "gid": 1}]}, {"groups": [{"name": "g", "gid": 2}]})
            ),
            data(config(groups=[{"name": "g", "system": True}])),
        ),
        {"groups": {"g": {"gid": 2, "system": True}}},
    ),
    "binary stays a data URL": (
        config(OLD, files=[file("/a", packed(b"\xff\0"), mode=420)]),
        {"files": {"/a": {"contents": {"source": "data:;base64,/wA="}, "mode": 420}}},
    ),
    "setuid needs 3.6": (
        config("3.5.0", directories=[{"path": "/d", "mode": 0o1777}]),
        {"directories": {"/d": {"mode": 0o777}}},
    ),
    "3.6 has it": (
        config("3.6.0", directories=[{"path": "/d", "mode": 0o1777}]),
        {"directories": {"/d": {"mode": 0o1777}}},
    ),
    "a generator's blanks": (
        config(
            OLD,
            {"config": {"replace": {"source": None, "verification": {}}}, "proxy": {}},
            storage={"disks": [], "files": None},
            kernelArguments={"shouldExist": []},
        ),
        {},
    ),
    "a BOM and CRLF": (
        "\ufeff" + config(groups=[{"name": "g"}]).replace(",", ",\r\n"),
        {"groups": {"g": {}}},
    ),
}


@pytest.mark.parametrize("text, expected", TRANSLATED.values(), ids=TRANSLATED)
def test_translation(text, expected):
    assert provision(text) == expected


REFUSED = [
    (config("3.99.0"), '"3.99.0"; the versions accepted are 2.0.0 to 2.4.0 and 3.0.0 to 3.6.0'),
    (config("3.7.0-experimental"), "3.7.0-experimental"),
    ('{"ignition": {}}', "version is missing"),
    ('{"ignitionVersion": 1}', "spec 1"),
    ('{"setings": {"motd": "CANARY"}}', "no `ignition` section"),
    (config(storage={"filesystems": [{"path": "/", "wipeFilesystem": True}]}), "filesystems[0]"),
    (config(kernelArguments={"shouldExist": ["x"]}), "kernelArguments"),
    (config(OLD, files=[file("/a", filesystem="oem")]), 'the unknown filesystem "oem"'),
    (
        config(sytemd={"units": [{}]}),
        "sytemd is not part of Ignition spec 3.3.0; did you mean systemd",
    ),
    (config(networkd={"units": [{"name": "a"}]}), "networkd is not part"),
    (config(users=[{"name": "u", "ssh_authorized_keys": ["k"]}]), "did you mean sshAuthorizedKeys"),
    (config(files=[file("/a", mode="0644")]), "storage.files[0].mode must be an integer"),
    (config(files=[{"mode": 420}]), "storage.files[0] has no path"),
    (config(files=[file("/a")], links=[{"path": "//a", "target": "b"}]), "given twice"),
    (config(files=[file("/a", overwrite=True)]), "no contents.source"),
    (config(files=[file("/a", user={"id": 1, "name": "u"})]), "both an id and a name"),
    (config(OLD, files=[file("/a", append=True, overwrite=True)]), "both append and overwrite"),
    (config(files=[file("/a", {"source": "gcs://b/o?CANARY"})]), "gcs: URLs are not supported"),
    (refers("tftp://b/CANARY"), "publish a signed URL"),
    (refers("s3://CANARY:x@bucket/key"), "write s3://BUCKET/KEY"),
    (refers("data:,c2V0dGluZ3MubW90ZD0iaGki"), "needs `;base64`"),
    (config(files=[file("/a", {"source": "data:;base64,CANARY!"})]), "is not base64"),
    (config(files=[file("/a", {"source": "data:,CANARY", "compression": "gzip"})]), "is gzip, but"),
    (
        config(
            files=[file("/a", {"source": "data:,CANARY", "verification": {"hash": digest("")}})]
        ),
        '"/a" in files: the content does not match its sha512 hash',
    ),
    (
        family({"files": [file("/a", packed(b"p"))]}, {"files": [file("/a", "CANARY")]}),
        'inherits its compression from l0; give it "compression": ""',
    ),
    (config(files=[file(f"/{n}", packed(bytes(6 << 20))) for n in range(3)]), "limit of 16 MiB"),
    (config(files=[file("relative")]), "must be an absolute path"),
    (config(units=[{"name": "../x.service"}]), "must be a unit name"),
    (config(ignition={"proxy": {"httpsProxy": "socks5://CANARY"}}), "a proxy must be http://"),
    *(
        (f"[settings.provision]\n{line}", message)
        for line, message in {
            'file."/a" = {}': "provision.file is unknown; did you mean files?",
            'files."/a".content = "CANARY"': "did you mean contents?",
            'files."/a".mode = 644': "write 0o644",
            'files."/a".mode = "rw"': "must be an octal mode",
            'files."/a".user = "root:root"': "one user or group name",
            'files."/a".contents = { source = "/CANARY" }': "http, https or data URL",
            'files."/a".contents = { source = "http://h", hash = "CANARY" }': "sha256-HEX",
            'files."/a".contents = { source = "http://h", headers.A = "x\\nCANARY" }': "one line",
            'files."/a/.." = {}': "ends in a name",
            'files."/a" = {}\ndirectories."/a/" = {}': "are one path",
            'files."/a/b/c" = {}\nlinks."/a".target = "x"': "not a directory",
            'links."/a" = {}': "missing `target`",
            'users."a\\nroot" = {}': "one user or group name",
            'users."-o" = {}': "one user or group name",
            'users.a.gecos = "x\\nCANARY"': "one line",
            'users.a.password-hash = "x:CANARY"': "without a colon",
            'users.a.ssh-authorized-keys = ["a\\nCANARY"]': "one key, on one line",
            'units."a.service".dropins.b = "CANARY"': "ending in .conf",
            'fetch.ca-certificates = ["/etc/CANARY.pem"]': "must be PEM text",
        }.items()
    ),
]


@pytest.mark.parametrize("text, message", REFUSED, ids=[message for _, message in REFUSED])
def test_refusal(text, message):
    with pytest.raises(Failure) as caught:
        provision(text)
    assert message in str(caught.value)
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize(
    "text, warning",
    [
        (config(files=[file("/a", filesystem="root")]), "spec 3 has no `filesystem`"),
        (config(files=[file("/a", mode=644)]), "the mode is 0204"),
        ('settings.provision.files."/a".mode = 400', "did you mean 0o400?"),
        (refers(data(OK), how="replace", groups=[{"name": "g"}]), "discards the rest"),
        (config(storage={"filesystems": [{"path": "/"}]}), "the root is used as it is"),
    ],
)
def test_warning(text, warning, capfd):
    provision(text)
    assert warning in capfd.readouterr().err


def test_keys_that_a_later_layer_drops_are_warned_of(capfd):
    def keys(*names, version="3.3.0"):
        return config(version, users=[{"name": "u", "sshAuthorizedKeys": names}])

    provision(keys("a"), keys("a", "b"))
    assert capfd.readouterr().err == ""
    provision(keys("a"), keys("b"))
    provision(refers(data(keys("a")), data(keys("b", version=OLD))))
    assert capfd.readouterr().err.count("ssh-authorized-keys replaces an earlier list") == 2


@pytest.mark.parametrize(
    "first, second, named",
    [
        ('provision.users.core.shell = "/bin/sh"', "provision.users.core2 = 5", "l1"),
        ("provision.users.core2 = 5", 'provision.users.core.shell = "/bin/sh"', "l0"),
        ("provision.users.a.uid = 1", 'provision.users.a.uid = "x"', "l1"),
        ('provision.users.a.groups = ["g"]', 'provision.users.a.groups = ["g", "-"]', "l1"),
        ('provision.files."/a".mode = 644', 'provision.files."/a".contents = ""', "l0"),
        ('kernel.sysctl."a b" = 1', "kernel.sysctl.a = 1", "l0"),
        ('provision.files."/a/b" = {}', 'provision.files."/a" = {}', "l0, l1"),
    ],
)
def test_an_error_names_only_the_layers_at_fault(first, second, named):
    with pytest.raises(Failure, match=f"^{named}: "):
        provision(f"settings.{first}", f"settings.{second}")


def test_a_later_layer_inherits_neither_hash_nor_kind():
    remote = {"source": "http://h/a", "compression": "gzip", "verification": {"hash": digest("")}}
    found = provision(
        config(OLD, files=[file(path, remote, mode=384) for path in ("/a", "/b", "/c")]),
        """[settings.provision]
        files."/a".contents.source = "http://h/new"
        files."/b".contents = "text"
        links."/c".target = "a"
        """,
    )
    assert found == {
        "files": {
            "/a": {"contents": {"source": "http://h/new"}, "mode": 384},
            "/b": {"contents": "text", "mode": 384},
        },
        "links": {"/c": {"target": "a"}},
    }


def test_any_bytes_survive_translation():
    from ebc_core.net.resource import payload

    rng = random.Random(4)
    for _ in range(200):
        content = bytes(rng.choices(b"a+%#?, \n\0\xc3\xa9\xff", k=rng.randrange(8)))
        source = rng.choice([{"source": data(content)}, packed(content)])
        found = provision(config(files=[file("/a", source)]))["files"]["/a"]["contents"]
        assert content == (found.encode() if isinstance(found, str) else payload(found["source"]))


def test_a_boot_layers_ignition_with_toml_and_validates_it(node):
    node.write(DEFAULTS, OK)
    node.write(USER_DATA, config(files=[file("/a", "ignition", mode=384)]))
    node.write(OVERRIDES, 'settings.provision.files."/a".mod = 1')
    assert "99-local-overrides: settings.provision" in node.ebc("--variant", "metal", code=1).stderr
    assert not (node / SETTINGS).exists()
    node.write(OVERRIDES, 'settings.provision.files."/a".contents = "toml"')
    node.ebc("--variant", "metal")
    expected = {"files": {"/a": {"contents": "toml", "mode": 384, "overwrite": False}}}
    assert node.settings() == {"motd": "hi", "provision": expected}


@pytest.mark.parametrize("key", ["ignition", "coreos"])
def test_guestinfo_keys(node, key):
    values = {"guestinfo.coreos.config.data": "junk", "guestinfo.userdata": OK}
    guestinfo(node, values | {f"guestinfo.{key}.config.data": config(groups=[{"name": "g"}])})
    assert node.provide("vmware-guestinfo") == {"motd": "hi", "provision": {"groups": {"g": {}}}}


@pytest.mark.slow
def test_the_json_schema_agrees_with_the_boot(node):
    schema = json.loads(node.ebc("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for text, _ in TRANSLATED.values():
        validator.validate({"provision": provision(text), "other": 1})
    for bad in ({"provision": {"file": {}}}, {"settings": {"network": {"hostname": "a b"}}}):
        with pytest.raises(jsonschema.ValidationError):
            validator.validate(bad)
