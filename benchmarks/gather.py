"""The boot run: start-up cost, lag behind a late IMDS, and a gzip bomb."""

import gzip
import sys
import time

from benchmarks._measure import Result, medians, megabytes, ratio, seconds
from support.node import OK, USER_DATA, Node
from support.servers import Server, free_port, imds

ENDPOINT = "AWS_EC2_METADATA_SERVICE_ENDPOINT"
# The same six interpreters, with only the imports that they cannot avoid.
SKELETON = """
import json, subprocess, sys, click
imports = ["os", "os", "json, http.client", "json, http.client, tomllib", "os"]
for child in [subprocess.Popen([sys.executable, "-c", f"import {each}"]) for each in imports]:
    child.wait()
"""
BOOT = ("early-boot-config", "--variant", "aws")


def run(scratch):
    node = Node(scratch)
    with Server(imds(OK)) as server:
        node.env[ENDPOINT] = server.url
        times = medians(lambda: node.run(*BOOT), lambda: node.run(sys.executable, "-c", SKELETON))
    yield ratio("aws variant / six bare interpreters", *times, 1.4)

    lags = [lag(node, wait) for wait in (0.53, 2.07, 9.01)]
    yield Result("lag after IMDS comes up (worst of 3)", max(lags), "s", 0.3)

    node.write(USER_DATA, gzip.compress(bytes(1 << 24)) * 64)
    bomb = "local-file-user-data-provider"
    yield Result("1 GiB gzip bomb, refused in", seconds(lambda: node.run(bomb, code=1)), "s", 1)
    yield Result("1 GiB gzip bomb, memory", megabytes(node, bomb, code=1), "MB", 100)


def lag(node, wait):
    port = free_port()
    with node.start(*BOOT, env={ENDPOINT: f"http://127.0.0.1:{port}"}) as process:
        time.sleep(wait)
        with Server(imds(OK), ("127.0.0.1", port)):
            late = seconds(process.communicate)
    assert process.returncode == 0
    return late
