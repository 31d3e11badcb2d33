"""Random user data in every format, valid and faulty, and a small image to apply it to."""

import base64
import gzip
import json
from email.message import EmailMessage

from support.credentials import HASH, KEY

IMAGE = {
    "/etc/os-release": "ID=debian\n",
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\ndaemon:x:1:1::/:/bin/sh\n",
    "/etc/group": "root:x:0:\ndaemon:x:1:\n",
    "/etc/shadow": "root:*:1::::::\ndaemon:*:1::::::\n",
    "/etc/login.defs": "USERGROUPS_ENAB yes\n",
    "/usr/share/zoneinfo/UTC": "",
    "/usr/lib/systemd/system/systemd-networkd.service": "[Install]\nWantedBy=multi-user.target\n",
}
_TEXTS = ["", "a", "a\nb\n", "'''", '"\\', "é\t\r\n", "\x1b[0m", "#!/bin/sh\necho a\n"]
_OWNERS = ["root", "daemon", "root:daemon", "7:7", "zoe:zoe", "nginx", "root:ssl-cert"]


def generate(rng, is_faulty):
    """Return user data as bytes. A faulty one has one fault, which no image can mend."""
    forms = [_cloud_config, _cloud_config, _template, _script, _ignition, _toml]
    if rng.random() < 0.35:
        count = rng.randint(2, 4)
        bad = rng.randrange(count) if is_faulty else None
        data = _mime([rng.choice(forms)(rng, n, n == bad) for n in range(count)], bad)
    else:
        data = rng.choice(forms)(rng, 0, is_faulty).encode()
    return gzip.compress(data, mtime=0) if rng.random() < 0.2 else data


def _some(rng, table):
    return {key: value for key, value in table.items() if rng.random() < 0.6}


def _cloud_config(rng, number, is_faulty):
    def file(name):
        encoded = {"encoding": "b64", "content": base64.b64encode(rng.randbytes(9)).decode()}
        content = encoded if rng.random() < 0.2 else {"content": rng.choice(_TEXTS)}
        options = {"owner": rng.choice(_OWNERS), "permissions": rng.choice(["0600", "2755"])}
        options |= {"append": rng.random() < 0.3}
        return {"path": f"/srv/{number}/{name}", **content, **_some(rng, options)}

    config = {"write_files": [file(rng.choice("abc")) for _ in range(rng.randint(1, 4))]}
    account = {"ssh_authorized_keys": [KEY], "passwd": HASH, "groups": "ops", "sudo": "ALL=ALL"}
    optional = {
        "packages": ["ssl-cert"],
        "users": [{"name": name, **_some(rng, account)} for name in ("zoe", "ann")],
        "hostname": f"web-{number}",
        "timezone": rng.choice(["UTC", "Europa/Oslo"]),
        "manage_etc_hosts": rng.choice([True, "localhost"]),
        "runcmd": ["echo a", ["touch", "a b"]],
        "ssh_pwauth": rng.random() < 0.5,
        "ntp": {"servers": ["b.test", "a.test"]},
        "no_such_key": 1,
    }
    faults = [
        {"write_files": [{"path": "/a", "permissions": "rw"}]},
        {"write_files": [{"path": "/a", "encoding": "b64", "content": "?"}]},
        {"write_files": [{"path": "/a"}, {"path": "/a/b"}]},
        {"users": [{"name": "ops", "shell": "bash"}]},
    ]
    config |= _some(rng, optional) | (rng.choice(faults) if is_faulty else {})
    lines = (f"{key}: {json.dumps(value)}\n" for key, value in config.items())
    return "#cloud-config\n" + "".join(lines)


def _template(rng, number, is_faulty):
    value = "{{ 1 +" if is_faulty else "{{ 6 * 7 }}"
    return f"## template: jinja\n{_cloud_config(rng, number, False)}final_message: a{value}\n"


def _script(rng, number, is_faulty):
    if is_faulty:
        return "#!/bin/sh echo its line breaks were lost"
    return rng.choice(["#!/bin/sh", "#cloud-boothook", "#!/bin/bash\r"]) + f"\necho {number}\n"


def _ignition(rng, number, is_faulty):
    source = "data:;base64," + base64.b64encode(rng.choice(_TEXTS).encode()).decode()
    file = {"path": f"/opt/{number}/a", "contents": {"source": source}}
    file |= _some(rng, {"mode": 0o640, "user": {"name": "daemon"}})
    link = {"path": f"/opt/{number}/b", "target": file["path"], "hard": rng.random() < 0.5}
    unit = {"name": f"a{number}.service", "enabled": True}
    unit["contents"] = "[Install]\nWantedBy=multi-user.target\n"
    if link["hard"]:
        file.pop("user", None)
    faults = [{"path": "a"}, {"mode": "rw"}, {"contents": {"source": "data:;base64,?"}}]
    storage = {"files": [file | (rng.choice(faults) if is_faulty else {})]}
    storage |= _some(rng, {"links": [link], "directories": [{"path": f"/opt/{number}/c"}]})
    config = {"ignition": {"version": "3.4.0"}, "storage": storage}
    return json.dumps(config | _some(rng, {"systemd": {"units": [unit]}}))


def _toml(rng, number, is_faulty):
    file, text = f'provision.files."/usr/local/{number}"', json.dumps(rng.choice(_TEXTS))
    lines = [f"{file}.contents = {text}"]
    optional = [
        f"motd = {text}",
        f"{file}.defer = true",
        f'{file}.group = "daemon"',
        'kernel.sysctl."vm.swappiness" = "1"',
        'provision.commands.a.run = ["true"]',
        "provision.network.ethernets.eth0.dhcp4 = true",
        "other.list = [1, 2.5, 1979-05-27]",
    ]
    lines += [line for line in optional if rng.random() < 0.5]
    faults = [f"{file}.mode = 644", f"{file}.contnets = 1", "a = ", f"{file}.user = -1"]
    return "\n".join(["[settings]", *lines, rng.choice(faults) if is_faulty else ""])


def _mime(texts, bad):
    message = EmailMessage()
    message.make_mixed(boundary="B")
    # The faulty part comes last, or another might replace the key that is at fault.
    for number in sorted(range(len(texts)), key=lambda number: number == bad):
        message.add_attachment(texts[number].encode(), "text", "plain", filename=f"{number}.txt")
    return message.as_bytes()
