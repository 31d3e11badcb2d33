import gzip

import pytest

from ebc_core.net.cloud_services import IMDS
from ebc_core.net.metadata import Session
from support.node import HI, OK
from support.servers import HANG, RESET, free_port, imds

ENDPOINT = "AWS_EC2_METADATA_SERVICE_ENDPOINT"
DOCUMENT = "/etc/early-boot-config/identity-document"


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        (imds(gzip.compress(OK)), HI),
        (imds(None), None),
        (imds(b""), None),
        (imds(OK, put=[(503, ""), (503, "")], get=[(429, "")]), HI),
        (imds(OK, put=[RESET], get=[(401, ""), RESET]), HI),
        (imds(OK, put=[HANG]), HI),
        (imds(OK, get=[(200, b"# cut", {"Content-Length": 99})]), HI),
    ],
)
def test_user_data(node, serve, service, expected):
    proxy = serve(lambda _: (500, ""))
    env = {ENDPOINT: serve(service).url + "/", "http_proxy": proxy.url, "HTTP_PROXY": proxy.url}
    assert node.provide("ec2-imds", env=env) == expected
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("first", "requests", "message"),
    [
        ({"put": [(400, "")]}, 1, "HTTP 400"),
        ({"put": [(403, "")]}, 1, "not allowed, or IMDS is turned off"),
        ({"put": [(404, "")]}, 1, "IMDSv1 is never used"),
        ({"put": [(405, "")]}, 1, "IMDSv1 is never used"),
        ({"put": [(200, "<html>\n</html>")]}, 1, "really IMDS"),
        ({"get": [(403, "")]}, 2, "not allowed, or IMDS is turned off"),
        ({"get": [(302, "", {"Location": "/"})]}, 2, "HTTP 302"),
    ],
)
def test_final_statuses_are_not_retried(node, serve, first, requests, message):
    server = serve(imds(OK, **first))
    error = node.refusal(
        "ec2-imds", env={ENDPOINT: server.url, "EARLY_BOOT_CONFIG_LOG_LEVEL": "trace"}
    )
    assert message in error
    assert "CANARY" not in error
    assert len(server.requests) == requests


@pytest.mark.parametrize(("reply", "message"), [(HANG, "hop limit"), ((500, ""), "HTTP 500")])
@pytest.mark.slow
def test_the_deadline_keeps_the_last_reason(node, serve, reply, message):
    server = serve(lambda _: reply)
    error = node.refusal("ec2-imds", env={ENDPOINT: server.url, "EARLY_BOOT_CONFIG_TIMEOUT": "1"})
    assert message in error
    assert len(server.requests) <= 5


@pytest.mark.slow
def test_waits_for_the_network_and_says_so(node, serve):
    port = free_port()
    with node.start("ec2-imds-user-data-provider", env={ENDPOINT: f"127.0.0.1:{port}"}) as process:
        line = process.stderr.readline()
        serve(imds(OK), ("127.0.0.1", port))
        assert '"motd": "hi"' in process.communicate()[0]
    assert f"waiting for IMDS at 127.0.0.1:{port}: Connection refused" in line


@pytest.mark.parametrize("reply", [RESET, HANG])
def test_either_address_family_will_do(serve, reply):
    urls = [serve(lambda _: reply).url, serve(imds(OK), ("::1", 0)).url]
    assert Session(IMDS, urls).get("/latest/user-data") == OK


def test_a_literal_address_needs_no_resolver(serve, monkeypatch):
    url = serve(imds(OK)).url
    monkeypatch.delattr("socket.getaddrinfo")
    assert Session(IMDS, [url]).get("/latest/user-data") == OK


def test_region_comes_from_the_file_then_from_imds_and_is_never_guessed(node, serve):
    node.env[ENDPOINT] = serve(imds(None, region="ap-south-2")).url
    assert node.provide("ec2-identity-doc") == {"aws": {"region": "ap-south-2"}}
    for service in (imds(None, region=None), imds(None, get=[(404, "")])):
        assert "region" in node.refusal("ec2-identity-doc", env={ENDPOINT: serve(service).url})
    node.write(DOCUMENT, '\ufeff{"region": "eu-north-1"}\r\n')
    assert node.provide("ec2-identity-doc") == {"aws": {"region": "eu-north-1"}}
    node.write(DOCUMENT, "{}")
    assert "gives no region" in node.refusal("ec2-identity-doc")


SWAPPED = "11112aec-0000-4000-8000-000000000000"


@pytest.mark.parametrize(
    ("dmi", "hypervisor", "recognised"),
    [
        ({"sys_vendor": "Amazon EC2"}, "", True),
        ({"bios_vendor": "Xen", "bios_version": "4.11.amazon"}, "", True),
        ({"sys_vendor": "Xen", "product_uuid": SWAPPED}, "", True),
        ({"sys_vendor": "Xen", "product_uuid": "EC2E1916-0000"}, "", True),
        ({}, "ec2e1916-0000", True),
        ({"sys_vendor": "Dell Inc.", "product_uuid": SWAPPED}, "", False),
        ({"sys_vendor": "Xen", "bios_version": "4.17"}, "", False),
    ],
)
def test_recognising_ec2(node, dmi, hypervisor, recognised):
    node.dmi(**dmi)
    node.write("/sys/hypervisor/uuid", hypervisor)
    done = node.run("ec2-imds-user-data-provider", env={"AWS_EC2_METADATA_DISABLED": ""})
    assert done.stdout == ""
    assert ("under --root" if recognised else "EARLY_BOOT_CONFIG_PLATFORM=aws") in done.stderr
