import base64
import gzip

import pytest

from ebc_providers.sources import gce
from support.gce import HOST, metadata
from support.node import HI, OK
from support.servers import HANG, RESET


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        (metadata(OK), HI),
        (metadata(None), None),
        (metadata(None, "base64"), None),
        (metadata(b""), None),
        (metadata(b"\n", "base64"), None),
        (metadata(base64.b64encode(OK), "base64"), HI),
        (metadata(base64.encodebytes(gzip.compress(OK + b"#" * 99, 0)), "Base64\n"), HI),
        (metadata(OK, first=[RESET]), HI),
        (metadata(OK, first=[HANG]), HI),
        (metadata(OK, first=[(503, ""), (429, ""), (500, "")]), HI),
        # A failure to read the encoding is not an unset encoding.
        (metadata(base64.b64encode(OK), "base64", [(200, base64.b64encode(OK)), (503, "")]), HI),
    ],
)
def test_user_data(node, serve, service, expected):
    proxy = serve(lambda _: (500, ""))
    env = {HOST: serve(service).host, "http_proxy": proxy.url, "HTTP_PROXY": proxy.url}
    assert node.provide("gce-metadata", env=env) == expected
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("service", "requests", "message"),
    [
        (metadata(OK, first=[(403, "")]), 1, "/user-data: it is turned off"),
        (metadata(OK, first=[(400, "")]), 1, "HTTP 400"),
        (metadata(OK, first=[(302, "", {"Location": "/"})]), 1, "really the GCE"),
        (metadata(OK, first=[(200, OK), (403, "")]), 2, "/user-data-encoding: it is turned off"),
        (metadata(OK, "rot13"), 2, "unknown encoding"),
        (metadata(b'settings.motd="CANARY"', "base64"), 2, "must be base64"),
        (metadata(base64.b64encode(OK)), 2, "still base64"),
    ],
)
def test_final_failures_are_not_retried(node, serve, service, requests, message):
    server = serve(service)
    env = {HOST: server.host, "EARLY_BOOT_CONFIG_LOG_LEVEL": "trace"}
    error = node.refusal("gce-metadata", env=env)
    assert message in error
    assert "CANARY" not in error
    assert len(server.requests) == requests


@pytest.mark.slow
def test_a_server_that_never_recovers_is_a_failure(node, serve):
    server = serve(lambda _: RESET)
    error = node.refusal("gce-metadata", env={HOST: server.host, "EARLY_BOOT_CONFIG_TIMEOUT": "2"})
    assert f"gave up on the GCE metadata server at {server.host}" in error
    assert len(server.requests) > 1


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_literal_address_needs_no_resolver(serve, monkeypatch, address):
    monkeypatch.setenv(HOST, serve(metadata(OK), (address, 0)).host)
    monkeypatch.delattr("socket.getaddrinfo")
    assert gce.user_data()[:2] == (HI, "GCE user data")


@pytest.mark.parametrize(
    ("dmi", "platform", "recognised"),
    [
        ({"product_name": "Google Compute Engine"}, "", True),
        ({"product_name": "Google"}, "", True),
        ({"product_name": "Other", "product_serial": "GoogleCloud-0A1B"}, "", True),
        ({}, "gcp", True),
        ({"sys_vendor": "Google", "product_name": "Eve"}, "", False),
        ({}, "aws", False),
    ],
)
def test_recognising_gce(node, dmi, platform, recognised):
    node.dmi(**dmi)
    done = node.run("gce-metadata-user-data-provider", env={"EARLY_BOOT_CONFIG_PLATFORM": platform})
    assert done.stdout == ""
    assert ("under --root" if recognised else "EARLY_BOOT_CONFIG_PLATFORM=gcp") in done.stderr
