"""`plan` on an image, with user data of 500 files."""

from benchmarks._measure import Result, medians
from support.node import Node


def prepare(node, count):
    """Half of the files exist, and differ in one line of twenty."""
    lines = [f"option_{n} = value {n}" for n in range(20)]
    text, entries = "\\n".join(lines), []
    for n in range(count):
        path = f"/etc/d{n % 10}/f{n}.conf"
        entries.append(f'settings.provision.files."{path}".contents = "{text}\\n"\n')
        if n % 2:
            node.write(path, "\n".join([*lines[:9], "other", *lines[10:], ""]))
    given = node.write("/user-data.toml", "".join(entries))
    return "early-boot-config", "--variant", "metal", "plan", given


def run(scratch):
    node = Node(scratch)
    command = prepare(node, 500)
    yield Result("500 files", medians(lambda: node.run(*command), rounds=5)[0], "s", 1)
