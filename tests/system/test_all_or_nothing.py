"""ebc-apply refuses before its first change, and spares mounts. Each case has a mount namespace."""

import pytest

TMPFS = "mount -t tmpfs none data && echo kept >data/f"
ERASE = 'directories."/data".overwrite = true'
UNIT = 'units."a.service" = { enabled = true, contents = "[Install]\\nWantedBy=b.target" }'
WANTS = "etc/systemd/system/b.target.wants"
HARD = 'links."/data/l" = { target = "/a", hard = true }'
CASES = [
    (TMPFS, ERASE, "mount at /data"),
    (TMPFS, 'files."/data" = { contents = "x", overwrite = true }', "mount at /data"),
    ("mkdir data/in && mount --bind other data/in", ERASE, "mount at /data/in"),
    ("touch data/f && mount --bind other/f data/f", ERASE, "mount at /data/f"),
    ("touch f && mount --bind other/f f", 'files."/f".contents = "x"', "is a mount point"),
    (TMPFS, HARD, "another filesystem"),
    ("mount --bind other data", HARD, "another filesystem"),
    (f"mkdir -p {WANTS} && mount -t tmpfs -o ro none {WANTS}", UNIT, "read-only"),
    ("mount -t tmpfs -o size=4k none data", f'files."/data/f".contents = "{"x" * 5000}"', "space"),
    ("mount -t tmpfs -o nr_inodes=2 none data", 'files."/data/d/f" = {}', "inodes"),
    (f"{TMPFS} && chattr +i data/f", 'files."/data/f".mode = 0o600', "immutable"),
    (f"{TMPFS} && chattr +a data", 'files."/data/g" = {}', "append-only"),
    (
        f"{TMPFS} && mkdir -p data/d/e && touch data/d/e/f && chattr +i data/d/e/f",
        'directories."/data/d".overwrite = true',
        "immutable",
    ),
    ("true", f'links."/l".target = "{"é" * 3000}"', "over 4095 bytes"),
]


@pytest.mark.parametrize("prepare, entry, message", CASES, ids=[case[2] for case in CASES])
def test_nothing_changes(node, prepare, entry, message):
    node.write("/other/f", "kept")
    (node / "/data").mkdir()
    listing = "find . -path ./var -prune -o ! -name . -printf '%p %s %m\\n'"
    script = f"""cd "$0" && {prepare} || exit 9
        before=$({listing}); ebc-apply -; code=$?
        test "$before" = "$({listing})" && exit $code; exit 8"""
    text = f'[settings.provision]\nfiles."/a" = {{}}\n{entry}'
    done = node.run("unshare", "-m", "sh", "-c", script, node.root, stdin=text, code=1)
    assert message in done.stderr
