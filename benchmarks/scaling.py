"""Ten times the input may cost at most twelve times the time and memory."""

import gzip
import itertools
import json
from urllib.parse import quote

from benchmarks import plan
from benchmarks._measure import Result, medians, megabytes, ratio
from support.ignition import config, file
from support.network import NETWORKD, add_manager
from support.node import USER_DATA, Node
from support.seeds import write_files


def user_data(node, kibibytes):
    tables = (f'[settings.t{n:07}]\nkey = "{"x" * 35}"\n' for n in range(kibibytes * 16))
    node.write(USER_DATA, "".join(tables))
    return "early-boot-config", "--variant", "metal"


def providers(node, count):
    for n in range(count):
        node.shell_provider(f"{n:04}", f"""echo '{{"json": {{"k{n}": 1}}, "desc": ""}}'""")
    return ("early-boot-config",)


def keys(node, count):
    node.write(USER_DATA, "".join(f"settings.table.k{n} = {n}\n" for n in range(count)))
    return "early-boot-config", "--variant", "metal", "show", "--explain"


def files(node, count):
    entries = [file(f"/d{n % 10}/f{n}", "text") for n in range(count)]
    return "ebc-apply", node.write("/config.ign", config(files=entries))


def cloud_config(node, count):
    """Each entry is a file, a user and a command."""
    lists = {
        "write_files": "- path: /d/f{}\n  content: text\n  permissions: '0640'\n",
        "users": "- name: u{}\n  groups: adm\n",
        "runcmd": "- echo {}\n",
    }
    text = "".join(f"{k}:\n" + "".join(map(item.format, range(count))) for k, item in lists.items())
    node.write(USER_DATA, f"#cloud-config\n{text}")
    return "early-boot-config", "--variant", "metal"


def vlans(node, count):
    """From a seed in version 1 to networkd's files. Each VLAN has an address and a loose route."""
    items = [{"type": "physical", "name": "eth0"}]
    for n in range(count):
        subnet = f"10.{n // 256}.{n % 256}"
        vlan = {"type": "vlan", "name": f"v{n}", "vlan_link": "eth0", "vlan_id": n}
        items.append(vlan | {"subnets": [{"type": "static", "address": f"{subnet}.7/24"}]})
        items.append(
            {"type": "route", "destination": f"11{subnet[2:]}.0/24", "gateway": f"{subnet}.1"}
        )
    seed = {"meta-data": "", "network-config": json.dumps({"version": 1, "config": items})}
    write_files(node, "/var/lib/cloud/seed/nocloud", seed)
    add_manager(node, NETWORKD)
    return "sh", "-ec", "early-boot-config --variant nocloud; ebc-apply --phase network"


def errors(node, count):
    lines = (f'settings.provision.files."/f{n}".mode = "x"\n' for n in range(count))
    given = node.write("/user-data.toml", "".join(lines))
    return "sh", "-c", 'early-boot-config check "$0"; [ $? = 1 ]', given


def hostile(make, *command):
    """A job whose user data is `make(size)`. It may be refused."""

    def prepare(node, size):
        node.write(USER_DATA, make(size))
        return "sh", "-c", 'early-boot-config --variant metal "$@"; [ $? -le 1 ]', "sh", *command

    return prepare


def semicolons(count):
    return f'Content-Type: text/plain; a="{";" * count}"\n\nsettings.a = 1'


def deep_headers(count):
    return "".join(f"[settings.k{n}{'.a' * 60}]\n" for n in range(count))


def gzip_layers(count):
    data = b"#" * 12_000_000
    for _ in range(count):
        data = gzip.compress(data, 0)
    return gzip.compress(data, 1)


def mime_levels(count):
    text = "\n" * 300_000
    for n in range(count):
        text = f"Content-Type: multipart/mixed; boundary=b{n}\n\n--b{n}\n{text}\n--b{n}--\n"
    return text


def parts(make):
    """User data in MIME. `make(n)` gives the text of each part."""

    def text(count):
        body = "".join(f"--B\nContent-Type: text/plain\n\n{make(n)}\n" for n in range(count))
        return f"Content-Type: multipart/mixed; boundary=B\n\n{body}--B--\n"

    return text


def gathered(make, *command):
    """A job whose user data is `make(size)`, and must be accepted."""

    def prepare(node, size):
        node.write(USER_DATA, make(size))
        return "early-boot-config", "--variant", "metal", *command

    return prepare


def toml_part(n):
    return f'settings.provision.files."/f{n}".contents = "x"'


def joined_part(n):
    rules = "list(append)+dict(no_replace,recurse_list)+str()"
    return f"#cloud-config\nmerge_how: {rules}\nruncmd: [echo {n}]\nusers: [u{n}]"


def appended_part(_):
    rules = "dict(recurse_str)+str(append)"
    return f"#cloud-config\nmerge_how: {rules}\nfinal_message: {'x' * 1500}"


def mixed_part(n):
    unit = f'settings.provision.units."u{n}.service".contents = "[Unit]"'
    cloud_config = f"#cloud-config\nwrite_files: [{{path: /f{n}}}]"
    return (unit, cloud_config, f"#!/bin/sh\necho {n}")[n % 3]


def template_part(n):
    return f"## template: jinja\n#!/bin/sh\necho {{{{ v1.machine }}}} {n}"


def includes(count):
    return "#include\n" + "".join(f"data:,{quote(toml_part(n))}\n" for n in range(count))


def archive(count):
    return f"#cloud-config-archive\n{json.dumps([joined_part(n) for n in range(count)])}"


def members(count):
    """One group, whose members are also listed as users."""
    names = ", ".join(f"u{n}" for n in range(count))
    return f"#cloud-config\ngroups: [{{staff: [{names}]}}]\nusers: [{names}]"


def vendor_files(node, count):
    """The last of the vendor's files cannot be written."""
    vendor = "\n".join(map(toml_part, range(count))) + '\nsettings.provision.files."/x".user = "y"'
    seed = {"meta-data": "", "user-data": "settings.motd = 'hi'", "vendor-data": vendor}
    write_files(node, "/var/lib/cloud/seed/nocloud", seed)
    return "sh", "-ec", "early-boot-config --variant nocloud; ebc-apply"


JOBS = {
    "KiB of user data": (user_data, [16, 100, 1000, 10_000]),
    "keys": (keys, [5000, 50_000]),
    "files": (files, [500, 5000]),
    "cloud-config entries": (cloud_config, [500, 5000]),
    "TOML parts": (gathered(parts(toml_part)), [500, 5000]),
    "joined cloud-configs": (gathered(parts(joined_part)), [500, 5000]),
    "appended texts": (gathered(parts(appended_part)), [500, 5000]),
    "mixed parts": (gathered(parts(mixed_part)), [500, 5000]),
    "mixed parts, explained": (gathered(parts(mixed_part), "show", "--explain"), [500, 5000]),
    "templates": (gathered(parts(template_part)), [300, 3000]),
    "includes": (gathered(includes), [500, 5000]),
    "archive parts": (gathered(archive), [500, 5000]),
    "members of a group": (gathered(members), [1000, 10_000]),
    "files of a vendor": (vendor_files, [500, 5000]),
    "YAML values": (
        hostile(lambda count: f"#cloud-config\nruncmd: [{'a,' * count}]"),
        [20_000, 200_000, 7_000_000],
    ),
    "VLANs": (vlans, [400, 4000]),
    "files in a plan": (plan.prepare, [500, 5000]),
    "errors to check": (errors, [1000, 10_000]),
    "providers": (providers, [20, 200]),
    "semicolons in a header": (hostile(semicolons), [96_000, 960_000]),
    "URL starts, explained": (
        hostile(lambda count: f'settings.a = "{"://a:" * count}"', "show", "--explain"),
        [32_000, 320_000],
    ),
    "digits": (hostile(lambda count: f"settings.a = {'1' * count}"), [400_000, 4_000_000]),
    "deep headers": (hostile(deep_headers), [400, 4000, 50_000]),
    "layers of gzip": (hostile(gzip_layers), [6, 60]),
    "levels of MIME": (hostile(mime_levels), [6, 60, 200]),
}


def run(scratch):
    for unit, (prepare, sizes) in JOBS.items():
        costs = [(size, *cost(scratch / f"{unit}{size}", prepare, size)) for size in sizes]
        for (few, time_1, memory_1), (many, time_2, memory_2) in itertools.pairwise(costs):
            name, limit = f"{few} to {many} {unit}", 1.2 * many / few
            yield ratio(f"{name}, time", time_2, time_1, limit)
            detail = f"{memory_2:.0f} MB / {memory_1:.0f} MB"
            yield Result(f"{name}, memory", memory_2 / memory_1, "x", limit, detail)


def cost(folder, prepare, size):
    """Each run has a new root: ext4 is slow to create files where many were just deleted."""
    nodes = [Node(folder / str(number)) for number in range(5)]
    runs = [(node, prepare(node, size)) for node in nodes]

    def next_run():
        node, command = runs.pop()
        node.run(*command)

    return medians(next_run, rounds=3)[0], megabytes(runs[0][0], *runs[0][1])
