"""A scratch root that is a cloud image, and whole boots of it."""

from support.node import REPOSITORY
from support.platforms import PLATFORMS, URL


def make_image(node, cloud=True, distribution="debian"):
    drop_in = REPOSITORY / "packaging/user-data.d/10-cloud.toml"
    if cloud:
        node.write(f"/usr/lib/early-boot-config/user-data.d/{drop_in.name}", drop_in.read_text())
    node.write("/etc/os-release", f"ID={distribution}\n")
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\ngames:x:5:60::/usr/games:/bin/false\n")
    node.write("/etc/shadow", "root:*:1::::::\ngames:*:1::::::\n")
    node.write("/etc/group", "root:x:0:\nadm:x:4:\nsudo:x:27:\ngames:x:60:\n")
    node.env["AWS_EC2_METADATA_DISABLED"] = ""


def put_on(node, serve, variant, user_data=None, pages=None, wrap=lambda handler: handler):
    """Make the node a machine of this platform, and return the server."""
    node.dmi(**PLATFORMS[variant].dmi)
    server = serve(wrap(PLATFORMS[variant].service(user_data, replace=pages)))
    node.env |= {URL: server.url, "AWS_EC2_METADATA_DISABLED": ""}
    return server


def enable(node, unit):
    node.write(f"/usr/lib/systemd/system/{unit}", "[Service]\n")
    node.write(f"/etc/systemd/system/multi-user.target.wants/{unit}", "")


def keys(node):
    """The keys that log in, by user."""
    files = (node / "/home").glob("*/.ssh/authorized_keys")
    found = {file.parents[1].name: sorted(file.read_text().splitlines()) for file in files}
    return {name: lines for name, lines in found.items() if lines}


def rows(node, database):
    lines = (node / f"/etc/{database}").read_text().splitlines()
    return {line.split(":")[0]: line.split(":") for line in lines}


def mentions(node, text):
    """The node's files that hold this text, apart from the platform's own."""
    paths = (
        path for top in ("/etc", "/var", "/run/cloud-init") for path in (node / top).rglob("*")
    )
    return [path for path in paths if path.is_file() and text.encode() in path.read_bytes()]
