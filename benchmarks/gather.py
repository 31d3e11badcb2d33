"""The gather: start-up cost, lag behind a late IMDS, and a gzip bomb."""

import gzip
import sys
import time
from functools import partial

from benchmarks._measure import Result, medians, megabytes, ratio, seconds
from support.node import OK, REPOSITORY, USER_DATA, Node
from support.servers import Server, free_port, imds

ENDPOINT = "AWS_EC2_METADATA_SERVICE_ENDPOINT"
# The same four interpreters, with only the imports that they cannot avoid.
SKELETON = """
import json, subprocess, sys, click
imports = ["json, http.client", "json, http.client", "json, http.client, tomllib"]
for child in [subprocess.Popen([sys.executable, "-c", f"import {each}"]) for each in imports]:
    child.wait()
"""
BOOT = ("early-boot-config", "--variant", "aws")


def run(scratch):
    node = Node(scratch)
    with Server(imds(OK)) as server:
        node.env[ENDPOINT] = server.url
        times = medians(lambda: node.run(*BOOT), lambda: node.run(sys.executable, "-c", SKELETON))
    yield ratio("aws variant / four bare interpreters", *times, 1.4)

    yield from idle_providers(Node(scratch / "idle"))

    lags = [lag(node, wait) for wait in (0.53, 2.07, 9.01)]
    yield Result("lag after IMDS comes up (worst of 3)", max(lags), "s", 0.3)

    node.write(USER_DATA, gzip.compress(bytes(1 << 24)) * 64)
    bomb = "local-file-user-data-provider"
    yield Result("1 GiB gzip bomb, refused in", seconds(lambda: node.run(bomb, code=1)), "s", 1)
    yield Result("1 GiB gzip bomb, memory", megabytes(node, bomb, code=1), "MB", 100)


def idle_providers(node):
    """On a machine that is no platform, with local user data. The providers are the image's."""
    node.write(USER_DATA, OK)
    node.dmi(sys_vendor="Dell Inc.", product_name="PowerEdge R650")
    crowded = node / "crowded.d"
    crowded.mkdir()
    for link in (REPOSITORY / "data-providers.d/generic").iterdir():
        (crowded / link.name).symlink_to(link.resolve())
    for n in range(50):
        conditions = f"# ebc-when: dmi sys_vendor=Acme {n}*\n# ebc-when: platform acme{n}\n"
        node.write(f"/crowded.d/50-acme{n}", f"#!/bin/sh\n{conditions}exit 1\n", 0o755)
    folders = [REPOSITORY / "data-providers.d" / name for name in ("metal", "generic")]
    metal, generic, more = medians(
        *(partial(node.ebc, "--providers-dir", folder) for folder in (*folders, crowded))
    )
    yield ratio("generic / metal, on no platform", generic, metal, 1.2)
    yield ratio("the same, with 50 more providers", more, metal, 1.2)


def lag(node, wait):
    port = free_port()
    with node.start(*BOOT, env={ENDPOINT: f"http://127.0.0.1:{port}"}) as process:
        time.sleep(wait)
        with Server(imds(OK), ("127.0.0.1", port)):
            late = seconds(process.communicate)
    assert process.returncode == 0
    return late
