"""s3:// and gs:// URLs, against stand-ins. The system tests have MinIO verify the signature."""

import json

import pytest

from ebc_core.net.buckets import Buckets
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.decode import decode
from support.ignition import refers
from support.node import HI, OK, USER_DATA
from support.servers import imds, site, with_role

TOKEN_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"


def test_an_s3_request_is_signed_for_the_region_that_the_bucket_names(node, serve):
    def store(request):
        if "/eu-north-1/s3/" in request.headers["Authorization"]:
            return 307, "", {"Location": elsewhere.url}
        return 301, "", {"X-Amz-Bucket-Region": "eu-north-1"}

    elsewhere, bucket, proxy = serve(site({"/": OK})), serve(store), serve(site({}))
    role = serve(with_role(imds(None), "ID-CANARY", "SECRET-CANARY", "SESSION-CANARY"))
    node.write(USER_DATA, refers("s3://bucket/a b?versionId=7"))
    env = {
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": role.url,
        "AWS_ENDPOINT_URL": f"http://127.1:{bucket.server_address[1]}",
        "EARLY_BOOT_CONFIG_LOG_LEVEL": "trace",
        "http_proxy": proxy.url,
    }
    done = node.run("local-file-user-data-provider", env=env)
    assert json.loads(done.stdout)["json"] == HI
    assert "CANARY" not in done.stdout + done.stderr
    assert [r.path for r in bucket.requests] == ["/bucket/a%20b?versionId=7"] * 2
    assert bucket.requests[1].headers["X-Amz-Security-Token"] == "SESSION-CANARY"
    assert "CANARY" not in str(elsewhere.requests[0].headers)
    assert not proxy.requests


def test_a_gs_request_carries_the_service_accounts_token_if_there_is_one(serve, monkeypatch):
    pages = {TOKEN_PATH: json.dumps({"access_token": "CANARY"})}
    store = serve(
        lambda r: (200, OK) if r.headers["Authorization"] == "Bearer CANARY" else (403, "")
    )
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", store.url)
    monkeypatch.setenv("GCE_METADATA_HOST", serve(site(pages)).host)
    stub = refers("gs://bucket/key").encode()
    assert decode(stub, "stub") == HI
    assert store.requests[0].path == "/bucket/key"
    pages.clear()
    with pytest.raises(Failure, match="gs://bucket/key: HTTP 403; this machine has no service acc"):
        decode(stub, "stub")


@pytest.mark.parametrize(
    "source, region, url",
    [
        ("s3://b-1/k", "eu-west-1", "https://b-1.s3.eu-west-1.amazonaws.com/k"),
        ("s3://b.test/k", "cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/b.test/k"),
        ("gs://b-1/d/k%3F", "", "https://storage.googleapis.com/b-1/d/k%3F"),
    ],
)
def test_the_vendors_addresses_and_no_credentials_on_another_platform(
    serve, monkeypatch, source, region, url
):
    other_platform = serve(site({}))
    monkeypatch.setenv("EARLY_BOOT_CONFIG_METADATA_URL", other_platform.url)
    monkeypatch.setenv("AWS_REGION", region)
    assert Buckets().request(source)[:2] == (url, {})
    assert not other_platform.requests
