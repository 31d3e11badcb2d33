"""ebc-publish against MinIO, which verifies signatures, expiry and policies."""

import gzip
import json
import re
import uuid

import boto3
import pytest

from support import servers
from support.ignition import config, data, file, refers
from support.keys import IDENTITIES, SIGNERS, Identity, Signer
from support.node import DEFAULTS, HI, OK, wait_for
from support.publishing import PROGRAM, aws, instance, reference, refusal
from support.servers import imds, with_role
from support.tls import PROXIED_HOST
from system.rig import peers, publishing
from system.rig.publishing import PASSWORD, USER


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with publishing.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="module")
def ignition():
    return peers.ignition()


class Operator:
    def __init__(self, node, minio):
        self.node, self.minio = node, minio
        self.name = f"n{uuid.uuid4().hex}"
        self.bucket = f"{self.name}-bootstrap-ignition"
        self.flags = ("bucket", "--store=s3", f"--name={self.name}", f"--endpoint-url={minio.url}")
        self.env = aws(node.root, USER, PASSWORD) | {"AWS_CA_BUNDLE": str(minio.ca)}
        self.s3 = self.client("s3")

    def client(self, service):
        session = boto3.Session(USER, PASSWORD, region_name="us-east-1")
        return session.client(service, endpoint_url=self.minio.url, verify=str(self.minio.ca))

    def run(self, *arguments, data=OK):
        return self.node.run(PROGRAM, *self.flags, *arguments, stdin=data.decode(), env=self.env)

    def publish(self, *arguments, data=OK):
        return self.run("--ca-file", self.minio.ca, *arguments, data=data).stdout

    def refusal(self, *arguments, **env):
        return refusal(self.node, *self.flags, *arguments, stdin=OK.decode(), env=self.env | env)

    def keys(self, bucket):
        listed = self.s3.list_object_versions(Bucket=bucket)
        return [
            each["Key"] for each in listed.get("Versions", []) + listed.get("DeleteMarkers", [])
        ]

    def has_bucket(self):
        return self.bucket in [each["Name"] for each in self.s3.list_buckets()["Buckets"]]


@pytest.fixture
def operator(node, minio):
    return Operator(node, minio)


def test_through_gce_metadata_and_a_real_proxy(node, serve, operator, tmp_path):
    common = node.write("/in/common.toml", 'settings = {motd = "common", a.b = 1}')
    endpoint = f"{PROXIED_HOST}:{operator.minio.port}"
    with publishing.tinyproxy(tmp_path / "proxy") as proxy:
        flags = ("--proxy", proxy, "--no-proxy", "a.test,.b.test")
        stub = operator.publish(common, "-", "--endpoint-url", f"https://{endpoint}", *flags)
        settings = node.provide("gce-metadata", env=instance(serve, stub))
    assert json.loads(stub)["ignition"]["version"] == "2.4.0"
    assert settings.pop("provision")["fetch"]["no-proxy"] == ["a.test", ".b.test"]
    assert settings == HI | {"a": {"b": 1}}
    assert f"CONNECT {endpoint}" in (tmp_path / "proxy/log").read_text()


def test_a_stub_that_never_expires_is_read_with_the_instances_role(node, serve, operator):
    odd_key = "a b/c+d=é.txt"
    stub = operator.publish("--expires", "never")
    assert f'"s3://{operator.bucket}/early-boot-config/' in stub
    operator.s3.put_object(Bucket=operator.bucket, Key=odd_key, Body=b"content")
    role = operator.client("sts").assume_role(
        RoleArn="arn:x:x:x:x:role/node", RoleSessionName="node"
    )
    keys = role["Credentials"]
    service = with_role(
        imds(stub), keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]
    )
    node.env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": serve(service).url}
    node.env["AWS_ENDPOINT_URL"] = operator.minio.url
    source = f"s3://{operator.bucket}/{odd_key}"
    node.write(DEFAULTS, f'settings.provision.files."/a".contents.source = "{source}"')
    node.ebc("--variant", "aws")
    node.run("ebc-apply")
    assert [(node / name).read_text() for name in ("/a", "/etc/motd")] == ["content", "hi\n"]
    without_role = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": serve(imds(stub)).url}
    assert "(AccessDenied); this machine has no role" in node.refusal("ec2-imds", env=without_role)


def test_a_signed_stub_for_an_encrypted_config(node, serve, operator, tmp_path):
    owner, identity = Signer(tmp_path / "owner"), Identity(tmp_path / "identity")
    stub = operator.publish("--sign", owner.path, "--encrypt-to", identity.recipient)
    node.write(SIGNERS, owner.line)
    assert "no identity" in node.refusal("gce-metadata", env=instance(serve, stub))
    node.write(f"{IDENTITIES}/image", identity.text)
    assert node.provide("gce-metadata", env=instance(serve, stub))["motd"] == "hi"
    assert "not signed" in node.refusal("gce-metadata", env=instance(serve, operator.publish()))


def test_a_config_of_many_megabytes(node, serve, operator):
    stub = operator.publish(data=OK + b"\n#" + b"x" * (15 << 20))
    assert node.provide("gce-metadata", env=instance(serve, stub))["motd"] == "hi"


def test_publishing_again_keeps_the_old_stubs_working(node, serve, operator):
    motds = ["one", "two", "one"]
    stubs = [operator.publish(data=f'settings.motd = "{motd}"'.encode()) for motd in motds]
    assert [node.provide("gce-metadata", env=instance(serve, s))["motd"] for s in stubs] == motds
    assert len(operator.keys(operator.bucket)) == 2


def test_a_changed_url_or_object_fails_with_the_reason(node, serve, operator):
    def failure(stub):
        return node.refusal("gce-metadata", env=instance(serve, stub))

    stub = operator.publish()
    assert "the URL was changed" in failure(stub.replace("Expires=3600", "Expires=7200"))
    assert "HTTP 403 (AccessDenied)" in failure(re.sub(r'\?[^"]+', "", stub))
    (key,) = operator.keys(operator.bucket)
    operator.s3.put_object(Bucket=operator.bucket, Key=key, Body=b'settings.motd = "other"')
    assert "does not match its sha512 hash" in failure(stub)


def test_an_expired_url_says_so(node, serve, operator):
    env = instance(serve, operator.publish("--expires=1s"))
    wait_for(lambda: node.run("gce-metadata-user-data-provider", env=env, code=None).returncode)
    assert "the signed URL expired at" in node.refusal("gce-metadata", env=env)


@pytest.mark.parametrize("version", ["3.0", "3.1", "3.2", "3.3"])
def test_stubs_of_spec_3_are_valid(node, operator, ignition, version):
    proxy = ["--proxy=proxy.test:3128", "--no-proxy=.a.test"] if version != "3.0" else []
    stub = operator.publish("--ignition-version", version, *proxy)
    node.run(ignition / "ignition-validate", node.write("/stub.ign", stub))


@pytest.mark.parametrize("names", ["a", "ab"])
def test_the_real_ignition_follows_a_stub(node, operator, ignition, tmp_path, names):
    configs = {name: config(files=[file(f"/{name}", name)]).encode() for name in names}
    stub = operator.publish(*(node.write(n, gzip.compress(c)) for n, c in configs.items()))
    assert json.loads(stub)["ignition"]["version"] == "3.0.0"
    (target := tmp_path / "target").mkdir()
    # Unlike a boot, ignition-apply takes up a config's CAs only if that config is a reference.
    outer = node.write("/outer.ign", refers(data(stub), how="replace"))
    node.run("timeout", 60, ignition / "ignition-apply", "--root", target, outer)
    assert {path.name: path.read_text() for path in target.iterdir()} == {n: n for n in names}


def test_delete_removes_the_bucket_that_it_created(operator):
    url = reference(operator.publish())["source"]
    key = url.partition("?")[0].removeprefix(f"{operator.minio.url}/")
    assert operator.run("--delete").stdout.split() == [f"s3://{key}", f"s3://{operator.bucket}"]
    assert not operator.has_bucket()
    again = operator.run("--delete")
    assert again.stdout == "" and "nothing was deleted" in again.stderr


def test_delete_removes_nothing_else(operator):
    bucket, shared = operator.bucket, f"--bucket={operator.bucket}"
    operator.publish()
    operator.s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    operator.publish()
    own = set(operator.keys(bucket))
    operator.publish(shared, f"--name={operator.name}2")
    operator.s3.put_object(Bucket=bucket, Key=f"early-boot-config/{operator.name}/notes", Body=b"")
    others = set(operator.keys(bucket)) - own
    assert len(others) == 2
    assert operator.run("--delete").stdout.split() == [f"s3://{bucket}/{key}" for key in own]
    assert set(operator.keys(bucket)) == others


def test_a_bucket_made_by_hand_is_used_and_kept(operator):
    assert "create it there" in operator.refusal(f"--bucket={operator.bucket}")
    operator.s3.create_bucket(Bucket=operator.bucket)
    operator.publish()
    operator.run("--delete")
    assert operator.keys(operator.bucket) == []


@pytest.mark.parametrize("limit", [{}, {"Condition": {"Bool": {"aws:SecureTransport": "true"}}}])
def test_a_public_bucket_is_refused(operator, limit):
    operator.s3.create_bucket(Bucket=operator.bucket)
    resources = [f"arn:aws:s3:::{operator.bucket}{suffix}" for suffix in ("", "/*")]
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": resources}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule | limit]})
    operator.s3.put_bucket_policy(Bucket=operator.bucket, Policy=policy)
    assert "is public; nothing was uploaded" in operator.refusal()
    assert operator.keys(operator.bucket) == []


@pytest.mark.parametrize("permission", ["s3:CreateBucket", "s3:PutObject", "s3:GetObject"])
def test_a_missing_permission_is_named(operator, permission):
    rules = [
        {"Effect": effect, "Action": action, "Resource": "arn:aws:s3:::*"}
        for effect, action in (("Allow", "s3:*"), ("Deny", permission))
    ]
    role = operator.client("sts").assume_role(
        RoleArn="arn:minio:iam:::role/limited",
        RoleSessionName="limited",
        Policy=json.dumps({"Version": "2012-10-17", "Statement": rules}),
    )["Credentials"]
    env = aws(operator.node.root, role["AccessKeyId"], role["SecretAccessKey"])
    message = operator.refusal(**env, AWS_SESSION_TOKEN=role["SessionToken"])
    assert message.endswith(f"grant {permission}")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "WRONG-CANARY"}, "does not accept the credentials"),
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "does not accept the credentials"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "there are no credentials"),
        ({"AWS_PROFILE": "absent"}, "could not be found"),
        ({"AWS_CA_BUNDLE": "/etc/ssl/certs/ca-certificates.crt"}, "name its CA in AWS_CA_BUNDLE"),
    ],
)
def test_wrong_credentials_or_trust(operator, env, message):
    assert message in operator.refusal(**env)
    assert not operator.has_bucket()


def test_a_server_that_is_down_silent_or_something_else(operator, serve):
    down = f"http://127.0.0.1:{servers.free_port()}"
    assert f"cannot reach {down}: Connection refused" in operator.refusal("--endpoint-url", down)
    silent = serve(lambda _: servers.HANG).url
    assert "no reply in time" in operator.refusal("--endpoint-url", silent, "--timeout=1")
    other = serve(lambda _: (200, "<html><p>Welcome</p></html>")).url
    assert "did not keep the config" in operator.refusal("--endpoint-url", other)
