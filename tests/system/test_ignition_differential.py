"""ebc-apply and the real Ignition make the same tree from the same config."""

import gzip
import os
import re
import subprocess

import pytest

from support.ignition import config, data, digest, file, packed, refers
from support.node import Node
from support.servers import site
from support.snapshot import snapshot
from system.rig import peers

UNIT = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"
PAGES = {
    "/plain": "remote\n",
    "/gz": gzip.compress(b"unzipped"),
    "/moved": (302, "", {"Location": "/plain"}),
}
NEW = {"overwrite": True}


def directory(path, **fields):
    return {"path": path, **fields}


def link(path, target, **fields):
    return {"path": path, "target": target, **fields}


def unit(name, **fields):
    return {"units": [{"name": name, **fields}]}


def added(*texts):
    return [{"source": data(text)} for text in texts]


def child(**sections):
    return data(config(**sections))


SAME = {
    "nothing": {},
    "a file": {"files": [file("/a", "x")]},
    "an empty source": {"files": [file("/a", "")]},
    "no source": {"files": [file("/a")]},
    "new parents": {"files": [file("/n/e/w", "x", mode=0o600, user={"id": 7})]},
    "mode 0": {"files": [file("/a", "x", mode=0)]},
    "mode 0777": {"files": [file("/a", "x", mode=0o777)]},
    "setuid is dropped": {"files": [file("/a", "x", mode=0o4755)]},
    "ids": {"files": [file("/a", "x", user={"id": 500}, group={"id": 501})]},
    "only a group": {"files": [file("/a", "x", group={"id": 501})]},
    "names": {"files": [file("/a", "x", user={"name": "core"}, group={"name": "staff"})]},
    "escapes": {"files": [file("/a b é", "1+1 %41 é\r\n")]},
    "a bare plus": {"files": [file("/a", {"source": "data:,a+b"})]},
    "a media type": {
        "files": [file("/a", {"source": "data:text/plain;charset=utf-8;base64,aGk="})]
    },
    "binary": {"files": [file("/a", packed(bytes(range(256))))]},
    "a hash over gzip": {
        "files": [file("/a", packed(b"x") | {"verification": {"hash": digest("x")}})]
    },
    "overwrite": {"files": [file("/etc/old", "x", mode=0o644, **NEW)]},
    "overwrite a link": {"files": [file("/etc/link", "x", **NEW)]},
    "overwrite a directory": {"files": [file("/srv", "x", **NEW)]},
    "keep a file": {"files": [file("/etc/old")]},
    "keep, with a mode": {"files": [file("/etc/old", mode=0o444)]},
    "keep, with an owner": {"files": [file("/etc/old", user={"id": 9})]},
    "append": {"files": [file("/etc/old", append=added("1", "2"))]},
    "append what is there": {"files": [file("/etc/old", append=added("old\n"))]},
    "append to nothing": {"files": [file("/a", append=added("1"))]},
    "contents and append": {"files": [file("/a", "0", append=added("1"))]},
    "through a relative link": {"files": [file("/lib/a", "x")]},
    "through an absolute link": {"files": [file("/abs/a", "x")]},
    "through a dangling link": {"files": [file("/dangling/a", "x")]},
    "remote": {"files": [file("/a", {"source": "URL/plain"})]},
    "remote gzip": {"files": [file("/a", {"source": "URL/gz", "compression": "gzip"})]},
    "remote left gzipped": {"files": [file("/a", {"source": "URL/gz"})]},
    "a redirect": {"files": [file("/a", {"source": "URL/moved"})]},
    "a remote append": {"files": [file("/etc/old", append=[{"source": "URL/plain"}])]},
    "a directory": {"directories": [directory("/d")]},
    "a deep directory": {"directories": [directory("/d/e/f", mode=0o700, user={"id": 7})]},
    "child before parent": {"directories": [directory("/d/e"), directory("/d", mode=0o711)]},
    "keep a directory": {"directories": [directory("/srv")]},
    "keep a directory, with a mode": {"directories": [directory("/srv", mode=0o700)]},
    "empty a directory": {
        "directories": [directory("/srv", **NEW)],
        "files": [file("/srv/a", "x")],
    },
    "a directory over a file": {"directories": [directory("/etc/old", **NEW)]},
    "a link": {"links": [link("/n/l", "../etc/passwd")]},
    "a link's owner": {"links": [link("/l", "/gone", user={"id": 7}, group={"id": 8})]},
    "a matching link": {"links": [link("/etc/link", "old")]},
    "a link over a file": {"links": [link("/etc/old", "x", **NEW)]},
    "a hard link": {"links": [link("/h", "/etc/old", hard=True)]},
    "a hard link to a new file": {
        "links": [link("/h", "/z/z", hard=True)],
        "files": [file("/z/z", "x")],
    },
    "a unit": unit("a.service", contents=UNIT),
    "a unit without contents": unit("a.service"),
    "drop-ins": unit(
        "a.service", dropins=[{"name": "a.conf", "contents": "x"}, {"name": "b.conf"}]
    ),
    "an empty drop-in": unit("a.service", dropins=[{"name": "a.conf", "contents": ""}]),
    "enable": unit("a.service", contents=UNIT, enabled=True),
    "disable": unit("a.service", enabled=False),
    "mask": unit("a.service", mask=True),
    "mask over contents": unit("a.service", contents=UNIT, mask=True),
    "unmask": unit("masked.service", mask=False),
    "merge": refers(child(files=[file("/a", "c")]), files=[file("/a", "p", mode=0o600)]),
    "merge appends": refers(
        child(files=[file("/a", append=added("c"))]), files=[file("/a", append=added("p"))]
    ),
    "merge kinds": refers(child(links=[link("/a", "b")]), files=[file("/a", "p")]),
    "merge in order": refers(child(files=[file("/a", "1")]), child(files=[file("/a", "2")])),
    "merge units": refers(
        child(**unit("a.service", enabled=True)), **unit("a.service", contents=UNIT)
    ),
    "replace": refers(child(files=[file("/c", "c")]), how="replace", files=[file("/p", "p")]),
    **{f"spec 3.{n}": config(f"3.{n}.0", files=[file("/a", "x")]) for n in range(3)},
}
BOTH_REFUSE = {
    "no overwrite": {"files": [file("/etc/old", "x")]},
    "keep a link as a file": {"files": [file("/etc/link")]},
    "a directory over a file": {"directories": [directory("/etc/old")]},
    "another link": {"links": [link("/etc/link", "other")]},
    "a duplicate": {"files": [file("/a", "x"), file("/a", "y")]},
    "a bad hash": {
        "files": [file("/a", {"source": "URL/plain", "verification": {"hash": digest("")}})]
    },
    "not found": {"files": [file("/a", {"source": "URL/none"})]},
    "an unknown user": {"files": [file("/a", "x", user={"name": "nobody-here"})]},
}


@pytest.fixture(scope="session")
def ignition():
    return peers.ignition() / "ignition-apply"


@pytest.fixture
def both(ignition, tmp_path, serve):
    def run(case):
        text = case if isinstance(case, str) else config(**case)
        (path := tmp_path / "c.ign").write_text(text.replace("URL", serve(site(PAGES)).url))
        ours, theirs = (used(Node(tmp_path / name)) for name in ("ours", "theirs"))
        real = subprocess.run(
            [ignition, "--root", theirs.root, path], capture_output=True, text=True
        )
        return ours.run("ebc-apply", path, code=None), real, tree(ours), tree(theirs)

    return run


def used(node):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\ncore:x:500:500::/home/core:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\nstaff:x:50:\n")
    os.chown(node.write("/etc/old", "old\n", 0o640), 3, 4)
    os.chown(node.write("/srv/junk/x", "").parents[1], 5, 6)
    (node / "/srv").chmod(0o751)
    node.write("/usr/lib/x", "")
    node.write("/etc/systemd/system/x", "")
    targets = {"/lib": "usr/lib", "/abs": "/usr/lib", "/dangling": "/to/be", "/etc/link": "old"}
    for name, target in (targets | {"/etc/systemd/system/masked.service": "/dev/null"}).items():
        (node / name).symlink_to(target)
    return node


def tree(node):
    """Without the links that enable units: Ignition leaves those to systemd's first boot."""
    return {
        name: entry
        for name, entry in snapshot(node.root).items()
        if not re.search(r"\.wants", name)
    }


@pytest.mark.parametrize("case", SAME.values(), ids=SAME)
def test_same_tree(both, case):
    ours, real, our_tree, real_tree = both(case)
    assert (ours.returncode, real.returncode) == (0, 0), ours.stderr + real.stdout + real.stderr
    assert our_tree == real_tree


@pytest.mark.parametrize("case", BOTH_REFUSE.values(), ids=BOTH_REFUSE)
def test_both_refuse(both, case):
    ours, real, _, _ = both(case)
    assert ours.returncode == 1 and real.returncode != 0
