"""References to secrets in a real Vault, in moto, and sealed by systemd-creds."""

import json
import os
import subprocess
import sys
import urllib.request

import boto3
import pytest

from support.node import wait_for
from support.secret_stores import Clouds, file_from
from support.servers import free_port
from system.rig.cache import cached, conda
from system.rig.commands import run
from system.rig.publishing import listening

PATH = "/etc/app/secret"
BRIEF = {"EARLY_BOOT_CONFIG_TIMEOUT": "2"}
TRUST_EC2 = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}}


def apply(node, user_data, **options):
    log = node.run("ebc-apply", "-", stdin=user_data, **options).stderr
    assert "CANARY" not in log
    return log


def read_all(node, sources, more=""):
    apply(node, more + "".join(file_from(each, f"/{n}") for n, each in enumerate(sources)))
    return [(node / f"/{n}").read_bytes() for n in range(len(sources))]


class Aws:
    def __init__(self, url):
        self.url = url

    def client(self, service, region="eu-west-1"):
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        return boto3.client(service, region, endpoint_url=self.url, **keys)

    def role(self, name, *actions):
        """Make a role that may do this, and return its keys."""

        def policy(statement):
            return json.dumps({"Version": "2012-10-17", "Statement": [statement]})

        iam, trust = self.client("iam"), policy(TRUST_EC2 | {"Action": "sts:AssumeRole"})
        arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
        allowed = policy({"Effect": "Allow", "Action": actions, "Resource": "*"})
        iam.put_role_policy(RoleName=name, PolicyName="own", PolicyDocument=allowed)
        keys = self.client("sts").assume_role(RoleArn=arn, RoleSessionName="i-1")["Credentials"]
        return keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]

    def check_signatures(self, is_on=True):
        body, kind = b"0" if is_on else b"inf", {"Content-Type": "text/plain"}
        urllib.request.urlopen(
            urllib.request.Request(f"{self.url}/moto-api/reset-auth", body, kind)
        )

    def attach(self, node, serve, keys):
        clouds = Clouds({}, keys)
        clouds.attach(node, serve(clouds), "aws")
        node.env["AWS_ENDPOINT_URL"] = self.url


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    def build(target):
        packages = ("moto~=5.2", "flask", "flask-cors", "pyyaml")
        run(sys.executable, "-m", "pip", "install", "--target", target, *packages)

    library, port = cached("moto", sys.version, build), free_port()
    command = (sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port)
    with listening(tmp_path_factory.mktemp("moto"), port, *command, PYTHONPATH=library):
        yield Aws(f"http://127.0.0.1:{port}")


@pytest.fixture
def aws(moto):
    yield moto
    moto.check_signatures(False)


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    """vault(*arguments) runs the real command as Vault's root, against a server with TLS."""
    program, port, folder = conda("vault") / "vault", free_port(), tmp_path_factory.mktemp("vault")
    flags = (f"-dev-listen-address=127.0.0.1:{port}", f"-dev-tls-cert-dir={folder}")
    flags += ("-dev-tls", "-dev-root-token-id=root", "-dev-no-store-token")

    def command(*arguments, stdin=""):
        env = {"VAULT_ADDR": command.url, "VAULT_CACERT": folder / "vault-ca.pem"}
        env |= {"VAULT_TOKEN": "root", "HOME": folder}
        options = {"input": stdin, "env": env, "text": True}
        return subprocess.check_output([program, *arguments], **options).strip()

    with listening(folder, port, program, "server", *flags):
        command.url, authority = f"https://127.0.0.1:{port}", (folder / "vault-ca.pem").read_text()
        command.trust = f"settings.provision.fetch.ca-certificates = [{json.dumps(authority)}]\n"
        wait_for(lambda: "Root Token" in (folder / "log").read_text())
        command("secrets", "enable", "-path=old/kv", "-version=1", "kv")
        command("kv", "put", "old/kv/db", "password=CANARY-old")
        for value in ("CANARY-1", "CANARY é\n"):
            command("kv", "put", "secret/app/db", f"password={value}")
        command("kv", "put", "secret/other", "password=CANARY")
        rule = 'path "{}" {{ capabilities = ["read"] }}\n'.format
        command("policy", "write", "app", "-", stdin=rule("secret/data/app/*") + rule("old/kv/db"))
        yield command


def test_aws_with_the_instances_role(node, serve, aws):
    secrets, ssm = aws.client("secretsmanager"), aws.client("ssm")
    first = secrets.create_secret(Name="prod/db", SecretString="CANARY-1")["VersionId"]
    secrets.put_secret_value(SecretId="prod/db", SecretString='{"password": "CANARY é"}')
    far = aws.client("secretsmanager", "us-west-2").create_secret(Name="k", SecretBinary=b"\xff\0")
    for value in ("CANARY-1", "CANARY-2"):
        ssm.put_parameter(Name="/prod/db", Value=value, Type="SecureString", Overwrite=True)
    reader = aws.role("reader", "secretsmanager:GetSecretValue", "ssm:GetParameter")
    stranger = aws.role("stranger", "s3:GetObject")
    aws.check_signatures()
    aws.attach(node, serve, reader)
    expected = {
        "aws-secretsmanager://prod/db?key=password": "CANARY é".encode(),
        "aws-secretsmanager://prod/db?version=AWSPREVIOUS": b"CANARY-1",
        f"aws-secretsmanager://prod/db?version={first}": b"CANARY-1",
        f"aws-secretsmanager://{far['ARN']}": b"\xff\0",
        "aws-secretsmanager://k?region=us-west-2": b"\xff\0",
        "aws-ssm:///prod/db": b"CANARY-2",
        "aws-ssm://prod/db?version=1": b"CANARY-1",
    }
    assert read_all(node, list(expected)) == list(expected.values())
    for source in ("aws-secretsmanager://absent", "aws-ssm:///absent"):
        assert f"{source}: there is no such secret" in apply(node, file_from(source), code=1)
    for keys in (stranger, (reader[0], "wrong", reader[2])):
        aws.attach(node, serve, keys)
        log = apply(node, file_from("aws-ssm:///prod/db"), code=1, env=BRIEF)
        assert "access is denied" in log and "ssm:GetParameter" in log
    assert not (node / PATH).exists()


def test_vault_with_a_token(node, vault):
    token = vault("token", "create", "-policy=app", "-field=token")
    node.write("/run/credentials/@system/vault.token", f"{token}\r\n")
    node.env["VAULT_ADDR"] = vault.url
    expected = {
        "vault://secret/app/db?key=password": "CANARY é\n".encode(),
        "vault://secret/app/db?version=1&key=password": b"CANARY-1",
        "vault://old/kv/db": b'{"password": "CANARY-old"}',
    }
    assert read_all(node, list(expected), vault.trust) == list(expected.values())
    for source, message in {
        "vault://secret/other": '"read" on secret/data/other',
        "vault://nowhere/a": '"read" on nowhere/a',
        "vault://secret/app/absent": "there is no such secret",
        "vault://secret/app/db?key=user": "has no field user",
        "vault://old/kv/db?version=1": "keeps no versions",
    }.items():
        log = apply(node, vault.trust + file_from(source), code=1, env=BRIEF)
        assert source in log and message in log and token not in log
    assert "is not trusted" in apply(node, file_from("vault://old/kv/db"), code=1)


def test_vault_with_an_approle(node, vault):
    source = f"vault://old/kv/db?key=password&address={vault.url}"
    assert "needs a login" in apply(node, vault.trust + file_from(source), code=1)
    vault("auth", "enable", "approle")
    vault("write", role := "auth/approle/role/web", "token_policies=app")
    node.write("/etc/credstore/vault.role-id", vault("read", "-field=role_id", f"{role}/role-id"))
    secret_id = vault("write", "-force", "-field=secret_id", f"{role}/secret-id")
    node.write("/etc/credstore/vault.secret-id", secret_id)
    assert read_all(node, [source], vault.trust) == [b"CANARY-old"]


def test_vault_with_the_instances_role(node, serve, vault, aws):
    keys = aws.role("web", "sts:GetCallerIdentity")
    vault("auth", "enable", "-path=aws-prod", "aws")
    client = (f"sts_endpoint={aws.url}", "sts_region=us-east-1", "iam_server_id_header_value=v")
    vault("write", "auth/aws-prod/config/client", *client, "access_key=dummy", "secret_key=dummy")
    bound = "bound_iam_principal_arn=arn:aws:iam::123456789012:role/web"
    role = ("auth_type=iam", "resolve_aws_unique_ids=false", "token_policies=app", bound)
    vault("write", "auth/aws-prod/role/web", *role)
    aws.check_signatures()
    aws.attach(node, serve, keys)
    defaults = f'address = "{vault.url}"\nauth-mount = "aws-prod"\nserver-id = "v"\nrole = "web"\n'
    node.write("/etc/early-boot-config/vault.toml", defaults)
    assert read_all(node, ["vault://old/kv/db?key=password"], vault.trust) == [b"CANARY-old"]
    log = apply(node, vault.trust + file_from("vault://old/kv/db?role=db"), code=1, env=BRIEF)
    assert "bind the role db at auth/aws-prod/login" in log


def test_an_encrypted_credential(node):
    (node / "/var/lib/systemd").mkdir(parents=True)
    key = node / "/var/lib/systemd/credential.secret"
    sealed = subprocess.check_output(
        ["systemd-creds", "encrypt", "--with-key=host", "--name=db", "-", "-"],
        input=b"CANARY\r\n\xff",
        env=os.environ | {"SYSTEMD_CREDENTIAL_SECRET": str(key)},
    )
    for name in ("db", "renamed"):
        node.write(f"/etc/credstore.encrypted/{name}", sealed)
    assert read_all(node, ["credential:db"]) == [b"CANARY\r\n\xff"]
    assert "cannot decrypt it" in apply(node, file_from("credential:renamed"), code=1)
