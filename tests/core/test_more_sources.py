"""Sources that other formats bring: S3's ARNs, a proxy that speaks TLS, and a file of the node."""

import json
import os

import botocore.session
import pytest

from ebc_core.net.buckets import Buckets
from ebc_core.net.client import Client
from ebc_core.net.options import FetchOptions, Resource
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.decode import decode
from support import tls
from support.ignition import refers
from support.node import HI, OK
from support.servers import site


def test_an_arn_of_a_buckets_object(serve, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", serve(site({"/b-1/d/k?versionId=7": OK})).url)
    assert decode(refers("arn:aws:s3:::b-1/d/k?versionId=7").encode(), "in") == HI
    with pytest.raises(Failure, match="write arn:aws:s3:::BUCKET/KEY"):
        decode(refers("arn:aws:iam::123456789012:role/a").encode(), "in")


@pytest.mark.slow
@pytest.mark.parametrize(("partition", "region"), [("aws", "us-west-1"), ("aws-cn", "cn-north-1")])
def test_an_access_point_is_where_botocore_has_it(partition, region):
    point = f"arn:{partition}:s3:{region}:123456789012:accesspoint/nodes"
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
    peer = botocore.session.Session().create_client("s3", region, **keys)
    url = peer.generate_presigned_url("get_object", {"Bucket": point, "Key": "d/a b"})
    request = Buckets().request(f"{point}/object/d/a b")
    assert (request.url, request.region) == (url.partition("?")[0], region)


def test_a_proxy_that_speaks_tls(serve, tmp_path):
    (authority, context), large = tls.authority(tmp_path), os.urandom(1 << 20)
    proxy, far = serve(tls.proxy, tls=context), serve(site({"/a": large}), tls=context)
    options = FetchOptions(http_proxy=f"https://{proxy.host}", ca_certificates=[authority])

    def read(scheme, options):
        url = f"{scheme}://{tls.PROXIED_HOST}:{far.server_address[1]}/a"
        return Client(options).read(Resource(url), Budget(), Deadline())

    assert read("https", options) == large
    assert b"from the proxy" in read("http", options)
    with pytest.raises(Failure, match="certificate"):
        read("http", options._replace(ca_certificates=[]))
    assert [request.command for request in proxy.requests] == ["CONNECT", "GET"]


def test_write_files_from_a_file_of_the_node(node):
    def apply(*entries, code=0):
        text = f"#cloud-config\nwrite_files: {json.dumps(entries)}"
        return node.run("ebc-apply", "-", stdin=text, code=code).stderr

    node.write("/opt/a b", "from the image")
    gone = {"path": "/etc/b", "source": {"uri": "file:///opt/gone"}}
    assert "there is no file /opt/gone" in apply(gone, code=1)
    apply({"path": "/etc/a", "source": {"uri": "file:///opt/a%20b"}}, gone | {"content": "spare"})
    assert [(node / f"/etc/{name}").read_text() for name in "ab"] == ["from the image", "spare"]
