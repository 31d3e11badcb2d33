"""Replies that are cut short, trickled or paged, through each vendor's real library."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.publishing import PROGRAM, aws, refusal
from support.servers import raw

VERSIONS = (
    '<namespaces version="1.0"><namespace><name>urn:vim25</name><version>6.7</version></namespace>'
    "</namespaces>"
)
BROKEN = {
    "cut in the headers": (raw(b"HTTP/1.1 200 OK\r\nContent-Ty"), "the connection broke"),
    "cut in the body": (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n"), "reply"),
    "trickled": (raw(b"HTTP/1.1 200 OK\r\nX: ", then_trickle=b"x"), "no reply in time"),
}


def s3(serve, handler, folder):
    flags = ("--store=s3", f"--endpoint-url={serve(handler).url}")
    return ("bucket", "--name=demo", "--delete", *flags), aws(folder)


def gcs(serve, handler, folder):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "demo",
        "client_email": "publisher@demo.test",
        "private_key": key.decode(),
        "token_uri": serve(lambda _: (200, '{"access_token": "t", "expires_in": 3600}')).url,
    }
    (path := folder / "account.json").write_text(json.dumps(account))
    command = ("bucket", "--name=demo", "--delete", f"--endpoint-url={serve(handler).url}")
    return command, {"GOOGLE_APPLICATION_CREDENTIALS": str(path)}


def vsphere(serve, handler, _folder):
    server = serve(lambda each: (200, VERSIONS) if each.command == "GET" else handler(each))
    login = {"GOVC_URL": server.url, "GOVC_USERNAME": "me", "GOVC_PASSWORD": "CANARY"}
    return ("vsphere", "--vm=demo", "--clear"), login


@pytest.mark.parametrize("fault", BROKEN)
@pytest.mark.parametrize("client", [s3, gcs, vsphere])
@pytest.mark.slow
def test_a_broken_reply_fails_within_the_timeout(node, serve, tmp_path, client, fault):
    handler, reason = BROKEN[fault]
    command, env = client(serve, handler, tmp_path)
    assert reason in refusal(node, *command, "--timeout=0.5", env=env)


def test_headers_alone_do_not_say_that_there_are_no_buckets(node, serve, tmp_path):
    command, env = s3(serve, raw(b"HTTP/1.1 200 OK\r\n\r\n"), tmp_path)
    assert "does not answer as S3 does" in refusal(node, *command, env=env)


def test_a_bucket_on_a_later_page_is_ours(node, serve, tmp_path):
    def handle(request):
        if request.path.partition("?")[0] != "/":
            return 200, "<Result><TagSet/></Result>"
        content = "<Buckets/><ContinuationToken>next</ContinuationToken>"
        if "continuation-token=next" in request.path:
            content = "<Buckets><Bucket><Name>demo-bootstrap-ignition</Name></Bucket></Buckets>"
        return 200, f"<ListAllMyBucketsResult>{content}</ListAllMyBucketsResult>"

    command, env = s3(serve, handle, tmp_path)
    assert "holds no config of demo" in node.run(PROGRAM, *command, env=env).stderr
