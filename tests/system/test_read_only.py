"""ebc-apply on a root whose /usr is read-only, in a private mount namespace."""


def test_a_read_only_path_is_found_before_anything_changes(node):
    (node / "/usr").mkdir()
    script = 'mount -t tmpfs -o ro none "$0" && ebc-apply -'
    files = 'settings.provision.files = { "/etc/a" = {}, "/usr/bin/a" = {} }'
    done = node.run("unshare", "-m", "sh", "-c", script, node / "/usr", stdin=files, code=1)
    assert "/usr/bin is on a read-only filesystem" in done.stderr
    assert not (node / "/etc").exists()
