"""Enabling and disabling leave the same links as `systemctl --root` does."""

import os
import subprocess

import pytest

from support.node import Node
from support.snapshot import snapshot

ETC, USR = "/etc/systemd/system", "/usr/lib/systemd/system"
W = "WantedBy=m.target\n"

# Each case has the image, and the steps: +UNIT enables and -UNIT disables. In the image, a name
# is under USR unless it is absolute, "->" starts a link's target, and other text is [Install].
CASES = {
    "plain": ({"a.service": W + "RequiredBy=n.target o.service"}, "+a.service -a.service"),
    "alias": ({"a.service": W + "Alias=b.service a.service"}, "+a.service +b.service -b.service"),
    "vendor alias": ({"a.service": W, "b.service": "->a.service"}, "+b.service -b.service"),
    "chain of aliases": (
        {"a.service": W, "b.service": "->a.service", "c.service": "->b.service"},
        "+c.service -a.service",
    ),
    "alias of a unit that /etc replaces": (
        {"a.service": W, "b.service": "->a.service", f"{ETC}/a.service": "WantedBy=n.target"},
        "+b.service -b.service",
    ),
    "alias of another type": ({"a.service": W + "Alias=b.socket c@.service"}, "+a.service"),
    "alias of a mount": ({"a.mount": W + "Alias=b.mount"}, "+a.mount"),
    "alias that is taken": (
        {"a.service": "Alias=c.service", "b.service": W + "Alias=c.service"},
        "+a.service +b.service -b.service",
    ),
    "alias that dangles": (
        {"a.service": "Alias=c.service", f"{ETC}/c.service": "->/gone.service"},
        "+a.service",
    ),
    "alias as a dependency": ({"a.service": "Alias=m.target.wants/a.service"}, "+a.service"),
    "instances": ({"a@.service": W}, "+a@x.service +a@y.service -a@x.service -a@.service"),
    "instance with a file": ({"a@.service": W, "a@x.service": "WantedBy=n.target"}, "+a@x.service"),
    "instance that is a link": (
        {"a@.service": W, f"{ETC}/a@x.service": f"->{USR}/a@.service"},
        "+a@x.service -a@x.service",
    ),
    "aliases of an instance": (
        {"a@.service": W + "Alias=b@.service c@%i.service d@z.service e.service"},
        "+a@x.service -a@x.service",
    ),
    "aliases of a template": (
        {"a@.service": "Alias=b@.service c@z.service"},
        "+a@.service -a@.service",
    ),
    "instance by an alias": (
        {"a@.service": W, "b@.service": "->a@.service"},
        "+b@x.service -b@x.service",
    ),
    "template wanted by a template": ({"a@.service": W + "WantedBy=t@.target"}, "+a@.service"),
    "default instance": (
        {"a@.service": W + "DefaultInstance=d\nAlias=b@.service\nRequiredBy=t@%i.target"},
        "+a@.service +a@x.service -a@d.service -a@.service",
    ),
    "default instance with a specifier": ({"a@.service": W + "DefaultInstance=%p"}, "+a@.service"),
    "default instance cleared": (
        {"a@.service": W + "DefaultInstance=d\nDefaultInstance="},
        "+a@.service",
    ),
    "default instance masked": (
        {"a@.service": W + "DefaultInstance=d", f"{ETC}/a@d.service": "->/dev/null"},
        "+a@.service",
    ),
    "also": (
        {"a.service": "Also=b.socket\nAlso=", "b.socket": W + "Also=a.service c.path", "c.path": W},
        "+a.service -a.service",
    ),
    "also missing or masked": (
        {"a.service": W + "Also=b.socket c.path", "c.path": W, f"{ETC}/c.path": "->/dev/null"},
        "+a.service -a.service",
    ),
    "also an instance": (
        {"a@.service": W + "Also=b@%i.socket", "b@.socket": W},
        "+a@x.service +a@y.service -a@x.service",
    ),
    "vendor link": (
        {"a.service": W, "m.target.wants/a.service": "->../a.service"},
        "-a.service +a.service -a.service",
    ),
    "links made by hand": (
        {
            "a.service": W,
            f"{ETC}/n.target.wants/a.service": "->/gone",
            f"{ETC}/n.target.wants/z.service": f"->{USR}/a.service",
        },
        "+a.service -a.service",
    ),
    "link to something else": (
        {"a.service": W, "/opt/z": W, f"{ETC}/m.target.wants/a.service": "->/opt/z"},
        "+a.service",
    ),
    "link to the unit that /etc replaces": (
        {
            "a.service": W,
            f"{ETC}/a.service": W,
            f"{ETC}/m.target.wants/a.service": f"->{USR}/a.service",
        },
        "+a.service",
    ),
    "unit that is gone": ({f"{ETC}/m.target.wants/a.service": f"->{USR}/a.service"}, "-a.service"),
    "linked": (
        {"/opt/a.service": W, f"{ETC}/a.service": "->/opt/a.service"},
        "+a.service -a.service",
    ),
    "linked under another name": (
        {"/opt/z.service": W, f"{ETC}/a.service": "->/opt/z.service"},
        "+a.service -a.service",
    ),
    "linked by the vendor": (
        {"/opt/a.service": W, "a.service": "->../../../../opt/a.service"},
        "+a.service -a.service",
    ),
    "linked template": (
        {"/opt/a@.service": W, f"{ETC}/a@.service": "->/opt/a@.service"},
        "+a@x.service -a@x.service",
    ),
    "specifiers of the name": (
        {"a-b@.service": "WantedBy=%p.target %j.target t@%i.target %N.target x%n"},
        "+a-b@c\\x2dd.service",
    ),
    "specifiers of a default instance": (
        {"a@.service": "DefaultInstance=d\nWantedBy=%N.target x%n"},
        "+a@.service",
    ),
    "specifiers of the system": (
        {"a.service": "WantedBy=%o-%w-%W.target %m.target %u%U%g%G.target %a.target %l.target"},
        "+a.service",
    ),
    "unknown specifier": ({"a.service": "WantedBy=%z.target"}, "+a.service"),
    "masked": ({"a.service": W, f"{ETC}/a.service": "->/dev/null"}, "+a.service -a.service"),
    "masked template": ({"a@.service": W, f"{ETC}/a@.service": "->/dev/null"}, "+a@x.service"),
    "alias of a masked unit": (
        {"a.service": W, "b.service": "->a.service", f"{ETC}/a.service": "->/dev/null"},
        "+b.service",
    ),
    "drop-ins": (
        {
            "a@.service": W,
            "a@x.service.d/1.conf": "WantedBy=\nWantedBy=n.target",
            f"{ETC}/a@.service.d/1.conf": "WantedBy=o.target",
            "a@.service.d/2.conf": "WantedBy=p.target",
            "service.d/3.conf": "WantedBy=q.target",
        },
        "+a@x.service",
    ),
    "syntax": ({"a.service": 'WantedBy = "m.target" \\\n# no\n n.target\n[X]\n' + W}, "+a.service"),
}


def links(node):
    return {name: entry[3] for name, entry in snapshot(node.root).items() if entry[0][0] == "l"}


@pytest.mark.parametrize("image, steps", CASES.values(), ids=CASES)
def test_the_links_are_those_that_systemctl_makes(node, tmp_path, image, steps):
    peer = Node(tmp_path / "peer")
    for each in (node, peer):
        each.write("/etc/os-release", 'ID=acme\nVERSION_ID="4.2"\n')
        each.write("/etc/machine-id", "0123456789abcdef" * 2 + "\n")
        for name, text in image.items():
            path = each.write(os.path.join(USR, name), f"[Install]\n{text}\n")
            if text.startswith("->"):
                path.unlink()
                path.symlink_to(text[2:])
    for step in steps.split():
        verb, enabled = ("enable", "true") if step[0] == "+" else ("disable", "false")
        said = subprocess.run(
            ["systemctl", f"--root={peer.root}", verb, step[1:]], capture_output=True, text=True
        )
        settings = f"settings.provision.units.'{step[1:]}'.enabled = {enabled}"
        node.run("ebc-apply", "-", stdin=settings)
        assert links(node) == links(peer), f"{step}: {said.stderr}"
    assert node.run("ebc-apply", "-", stdin=settings).stdout == ""
