"""What an entry does to the file or link that the image has at its path, and to a failed source."""

import os

import pytest

YAML = "#cloud-config\nwrite_files:\n"


@pytest.fixture
def write(node):
    """write(entry, ...) applies these entries of write_files, and returns the finished command."""

    def run(*entries, **options):
        text = YAML + "".join(f"- {{{entry}}}\n" for entry in entries)
        return node.run("ebc-apply", "-", stdin=text, **options)

    return run


@pytest.mark.parametrize(
    ("before", "entries", "after"),
    [
        (0o600, ["content: new"], 0o600),
        (0o640, ["content: new"], 0o640),
        (0o4750, ["content: new"], 0o750),
        (0o777, ["content: new"], 0o644),
        (0o600, ["content: new, permissions: '0644'"], 0o644),
        (0o600, ["content: new, append: true"], 0o600),
        (0o644, ["content: a, permissions: '0600'", "content: b, append: true"], 0o600),
    ],
)
def test_a_private_file_stays_private_unless_a_mode_is_given(node, write, before, entries, after):
    path = node.write("/etc/a", "old\n", before)
    entries = [f"path: /etc/a, {entry}" for entry in entries]
    write(*entries)
    assert path.stat().st_mode & 0o7777 == after
    assert write(*entries).stdout == ""


def test_a_file_at_a_path_for_secrets_is_private_if_its_reader_owns_it(node, write):
    modes = {
        "/etc/wireguard/wg0.conf": 0o600,
        "/etc/NetworkManager/system-connections/a.nmconnection": 0o600,
        "/root/.docker/config.json": 0o600,
        "/home/app/.netrc": 0o644,
    }
    write(*(f"path: {path}, content: a" for path in modes))
    assert {path: (node / path).stat().st_mode & 0o777 for path in modes} == modes


@pytest.mark.as_root
@pytest.mark.parametrize(
    ("folder_mode", "fields", "owner"),
    [(0o700, "", 7), (0o700, "append: true", 7), (0o700, "owner: 'root:root'", 0), (0o1777, "", 0)],
)
def test_whoever_could_read_a_private_file_still_can(node, write, folder_mode, fields, owner):
    os.chown(path := node.write("/srv/a", "old\n", 0o600), 7, 7)
    path.parent.chmod(folder_mode)
    write(f"path: /srv/a, content: new, {fields}")
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (owner, owner, 0o600)


@pytest.mark.parametrize(
    ("link", "target", "is_followed"),
    [
        ("/etc/sysconfig/selinux", "/etc/selinux/config", True),
        ("/etc/resolv.conf", "/run/systemd/resolve/stub-resolv.conf", False),
        ("/etc/os-release", "/usr/lib/os-release", False),
        ("/home/eve/a", "/etc/shadow", False),
    ],
)
def test_write_files_writes_through_a_link_where_that_lasts(node, write, link, target, is_followed):
    node.write(target, "old")
    node.write(link, "").unlink()
    (node / link).symlink_to(target)
    write(f"path: {link}, content: new")
    assert (node / link).is_symlink() == is_followed
    assert (node / (target if is_followed else link)).read_text() == "new"
    assert is_followed or (node / target).read_text() == "old"


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_of_a_link_and_its_target_the_later_entry_wins(node, write, names):
    node.write("/etc/a", "old")
    (node / "/etc/b").symlink_to("a")
    write(*(f"path: /etc/{name}, content: {name}" for name in names))
    assert (node / "/etc/b").read_text() == (node / "/etc/a").read_text() == names[1]


@pytest.mark.parametrize(
    ("status", "fields", "written"),
    [
        (200, "content: spare", b"fetched"),
        (404, "content: spare", b"spare"),
        (404, "content: /wA=, encoding: b64", b"\xff\0"),
        (404, "content: ''", b""),
    ],
)
def test_content_stands_in_for_a_source_that_fails(node, write, serve, status, fields, written):
    entry = (
        f"path: /a, source: {{uri: '{serve(lambda request: (status, 'fetched')).url}'}}, {fields}"
    )
    assert ("fallback is used" in write(entry).stderr) == (status == 404)
    assert (node / "/a").read_bytes() == written
    node.ebc("check", "--fetch", "-", stdin=f"{YAML}- {{{entry}}}")


@pytest.mark.parametrize(
    ("path", "given"),
    [
        ("/etc/resolv.conf", 'files."/etc/resolv.conf".contents = "nameserver 192.0.2.9"'),
        (
            "/etc/hosts",
            'files."/etc/hosts".append = ["192.0.2.9 a\\n"]\nhosts.entries."::9" = ["b"]',
        ),
        (
            "/etc/hosts",
            'hostname.short = "h"\nhosts = { own-name = true, entries."192.0.2.9" = ["a"] }',
        ),
    ],
)
def test_the_resolvers_files_are_there_before_a_download(node, apply, serve, path, given):
    node.write(path, "# the image's\n")
    url = serve(lambda request: (200, str("192.0.2.9" in (node / path).read_text()))).url
    text = f'files."/seen".contents.source = "{url}"\n{given}'
    apply(text)
    assert (node / "/seen").read_text() == "True"
    assert (node / path).read_text().count("192.0.2.9") == 1
    assert apply(text).stdout == ""
