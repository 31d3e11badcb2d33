"""Ten times the input may cost at most twelve times the time and memory."""

import itertools

from benchmarks._measure import Result, medians, megabytes, ratio
from support.node import USER_DATA, Node


def user_data(node, kibibytes):
    tables = (f'[settings.t{n:07}]\nkey = "{"x" * 35}"\n' for n in range(kibibytes * 16))
    node.write(USER_DATA, "".join(tables))
    return "early-boot-config", "--variant", "metal"


def providers(node, count):
    for n in range(count):
        node.shell_provider(f"{n:04}", f"""echo '{{"json": {{"k{n}": 1}}, "desc": ""}}'""")
    return ("early-boot-config",)


JOBS = {
    "KiB of user data": (user_data, [16, 100, 1000, 10_000]),
    "providers": (providers, [20, 200]),
}


def run(scratch):
    for unit, (prepare, sizes) in JOBS.items():
        costs = [(size, *cost(Node(scratch / f"{unit}{size}"), prepare, size)) for size in sizes]
        for (few, time_1, memory_1), (many, time_2, memory_2) in itertools.pairwise(costs):
            name, limit = f"{few} to {many} {unit}", 1.2 * many / few
            yield ratio(f"{name}, time", time_2, time_1, limit)
            detail = f"{memory_2:.0f} MB / {memory_1:.0f} MB"
            yield Result(f"{name}, memory", memory_2 / memory_1, "x", limit, detail)


def cost(node, prepare, size):
    command = prepare(node, size)
    return medians(lambda: node.run(*command), rounds=3)[0], megabytes(node, *command)
