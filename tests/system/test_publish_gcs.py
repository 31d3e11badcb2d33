"""ebc-publish against the GCS emulator. That verifies nothing, so signatures are checked here."""

import base64
import hashlib
import json
import ssl
import uuid
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding

from support import servers, tls
from support.node import HI, OK
from support.publishing import PROGRAM, instance, reference, refusal
from system.rig import publishing
from system.rig.commands import run

ACCOUNT = "signer@demo.iam.gserviceaccount.com"
IAM = f"/v1/projects/-/serviceAccounts/{ACCOUNT}"
USER = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r"}


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with publishing.gcs_emulator(tmp_path_factory.mktemp("gcs")) as url:
        yield url


class Google:
    """The emulator, and stand-ins for the token and IAM services.

    The SDK's addresses for those are fixed, so a proxy leads every https request to them.
    """

    def __init__(self, node, serve, emulator):
        self.node, self.emulator, self.refused = node, emulator, None
        key, certificate = node / "key.pem", node / "certificate.pem"
        run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=stand-in"),
            *(
                "-addext",
                "subjectAltName=DNS:*.googleapis.com",
                "-keyout",
                key,
                "-out",
                certificate,
            ),
        )
        self.key = serialization.load_pem_private_key(key.read_bytes(), None)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.services = serve(self._answer, tls=context)
        self.env = {
            "HTTPS_PROXY": serve(self._tunnel).url,
            "REQUESTS_CA_BUNDLE": str(certificate),
            "GOOGLE_APPLICATION_CREDENTIALS": str(node / "credentials.json"),
            "CLOUDSDK_CONFIG": str(node / "gcloud"),
        }
        account = {"type": "service_account", "project_id": "demo", "client_email": ACCOUNT}
        token_uri = "https://oauth2.googleapis.com/token"
        self.log_in(account | {"private_key": key.read_text(), "token_uri": token_uri})
        self.name = f"n{uuid.uuid4().hex}"
        self.bucket = f"{self.name}-bootstrap-ignition"
        self.store, self.is_open = serve(self._store), False
        self.flags = ("bucket", f"--name={self.name}", f"--endpoint-url={self.store.url}")

    def _store(self, request):
        """The emulator, which serves anyone, behind a guard that wants some sign of a login."""
        is_known = request.headers["Authorization"] or "X-Goog-Signature=" in request.path
        if not (is_known or self.is_open):
            return 403, "{}"
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        reply = requests.request(
            request.command, self.emulator + request.path, data=request.body, headers=headers
        )
        kept = {name: value for name, value in reply.headers.items() if name.lower() == "location"}
        return reply.status_code, reply.content, kept

    def _tunnel(self, request):
        request.path = self.services.host
        return tls.proxy(request)

    def _answer(self, request):
        if self.refused and self.refused in request.path:
            return 403, json.dumps({"error": "access_denied"})
        if request.path.startswith(f"{IAM}:signBlob"):
            assert request.headers["Authorization"] == "Bearer TOKEN-CANARY"
            message = base64.b64decode(json.loads(request.body)["payload"])
            signature = self.key.sign(message, padding.PKCS1v15(), hashes.SHA256())
            reply = {"signedBlob": base64.b64encode(signature).decode()}
        elif request.path == f"{IAM}:generateAccessToken":
            reply = {"accessToken": "TOKEN-CANARY", "expireTime": "2099-01-01T00:00:00Z"}
        elif request.path.endswith("/token"):
            reply = {"access_token": "TOKEN-CANARY", "expires_in": 3600}
        else:
            return 404, "{}"
        return 200, json.dumps(reply)

    def log_in(self, credentials):
        self.node.write("credentials.json", json.dumps(credentials))

    def run(self, *arguments, data=OK):
        return self.node.run(PROGRAM, *self.flags, *arguments, stdin=data.decode(), env=self.env)

    def refusal(self, *arguments, code=1):
        options = {"stdin": OK.decode(), "env": self.env, "code": code}
        return refusal(self.node, *self.flags, *arguments, **options)

    def api(self, path="", method="GET", **options):
        url = f"{self.emulator}/storage/v1/b{path}"
        return requests.request(method, url, timeout=30, **options)

    def verified(self, stub):
        """The query of the stub's URL, once its V4 signature is seen to be the key's."""
        url = urlsplit(reference(stub)["source"])
        signed, _, signature = url.query.rpartition("&X-Goog-Signature=")
        query = {name: value for name, (value,) in parse_qs(signed).items()}
        account, _, scope = query["X-Goog-Credential"].partition("/")
        assert account == ACCOUNT
        canonical = "&".join(sorted(signed.split("&")))
        request = f"GET\n{url.path}\n{canonical}\nhost:{url.netloc}\n\nhost\nUNSIGNED-PAYLOAD"
        digest = hashlib.sha256(request.encode()).hexdigest()
        text = f"GOOG4-RSA-SHA256\n{query['X-Goog-Date']}\n{scope}\n{digest}"
        self.key.public_key().verify(
            bytes.fromhex(signature), text.encode(), padding.PKCS1v15(), hashes.SHA256()
        )
        return query


@pytest.fixture
def google(node, serve, emulator):
    return Google(node, serve, emulator)


def front(serve, method, reply):
    """The flag for an endpoint that gives `reply` to one method, and lists no bucket."""
    server = serve(lambda request: reply if request.command == method else (200, "{}"))
    return f"--endpoint-url={server.url}", server.requests


def test_signed_with_a_key(node, serve, google):
    first = google.run("--expires=7d").stdout
    second = google.run(data=b"settings.motd = 'second' #" + b"x" * (9 << 20)).stdout
    assert google.verified(first)["X-Goog-Expires"] == "604800"
    assert google.verified(second)["X-Goog-Expires"] == "3600"
    assert node.provide("gce-metadata", env=instance(serve, first)) == HI
    assert node.provide("gce-metadata", env=instance(serve, second)) == {"motd": "second"}
    assert not [each for each in google.services.requests if "signBlob" in each.path]


@pytest.mark.parametrize("login", ["user", "federated"])
def test_signed_without_a_key(node, serve, google, login):
    federated = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/locations/global/pools/demo",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "service_account_impersonation_url": (
            f"https://iamcredentials.googleapis.com{IAM}:generateAccessToken"
        ),
        "credential_source": {"file": str(node.write("subject", "SUBJECT-CANARY"))},
    }
    google.log_in(USER if login == "user" else federated)
    flags = ["--project=demo", *([f"--sign-as={ACCOUNT}"] if login == "user" else [])]
    stub = google.run(*flags, "--expires=12h").stdout
    assert google.verified(stub)["X-Goog-Expires"] == "43200"
    assert node.provide("gce-metadata", env=instance(serve, stub)) == HI
    assert "over 12h" in google.refusal(*flags, "--expires=13h", code=2)


def test_credentials_that_cannot_sign_leave_nothing(google):
    google.log_in(USER)
    assert "give --project" in google.refusal(code=2)
    assert "give --sign-as" in google.refusal("--project=demo", code=2)
    google.refused = "signBlob"
    message = google.refusal("--project=demo", f"--sign-as={ACCOUNT}")
    assert "grant iam.serviceAccounts.signBlob" in message
    assert google.api(f"/{google.bucket}").status_code == 404


def test_a_new_bucket_is_private_and_a_strangers_is_refused(serve, google):
    flag, seen = front(serve, "POST", (409, "{}"))
    message = google.refusal(flag, "--region=europe-west4")
    assert "is not a bucket of your project, and its name is taken" in message
    (creation,) = (json.loads(each.body) for each in seen if each.command != "GET")
    assert creation["location"] == "europe-west4"
    assert creation["labels"] == {"created-by": "ebc-publish"}
    assert creation["iamConfiguration"]["publicAccessPrevention"] == "enforced"
    assert creation["iamConfiguration"]["uniformBucketLevelAccess"] == {"enabled": True}


def test_a_public_bucket_is_refused(google):
    google.api(method="POST", json={"name": google.bucket})
    binding = {"role": "roles/storage.objectViewer", "members": ["allUsers"]}
    google.api(f"/{google.bucket}/iam", "PUT", json={"bindings": [binding]})
    assert "is public; nothing was uploaded" in google.refusal()


def test_a_bucket_that_serves_strangers_is_refused_whatever_its_policy_says(google):
    google.api(method="POST", json={"name": google.bucket})
    google.is_open = True
    assert "is public; nothing was uploaded" in google.refusal()
    assert not google.api(f"/{google.bucket}/o").json().get("items")


def test_delete(google):
    other = (f"--bucket={google.bucket}", "--name=other")
    google.run()
    # The emulator drops the labels that a bucket is created with.
    google.api(f"/{google.bucket}", "PATCH", json={"labels": {"created-by": "ebc-publish"}})
    google.run(*other)
    folder = f"gs://{google.bucket}/early-boot-config"
    digest = hashlib.sha256(OK).hexdigest()
    assert google.run("--delete").stdout == f"{folder}/{google.name}/{digest}\n"
    assert google.run("--delete", *other).stdout == f"{folder}/other/{digest}\n"
    assert google.run("--delete").stdout == f"gs://{google.bucket}\n"
    assert google.api(f"/{google.bucket}").status_code == 404


def test_wrong_credentials(node, serve, google):
    assert "does not accept the credentials" in google.refusal(front(serve, "GET", (401, "{}"))[0])
    google.refused = "token"
    assert "does not accept the credentials" in google.refusal()
    node.write("credentials.json", "CANARY")
    assert "no usable credentials" in google.refusal()
    del google.env["GOOGLE_APPLICATION_CREDENTIALS"]
    assert "no usable credentials" in google.refusal()


@pytest.mark.parametrize(("method", "permission"), [("GET", "list"), ("POST", "create")])
def test_a_missing_permission_is_named(serve, google, method, permission):
    reply = 403, json.dumps({"error": {"message": "Not\nallowed at /b?key=CANARY"}})
    message = google.refusal(front(serve, method, reply)[0])
    assert message.endswith(f"(Not allowed at /b); this needs storage.buckets.{permission}")


def test_a_server_that_is_down_failing_or_something_else(serve, google):
    down = f"http://127.0.0.1:{servers.free_port()}"
    message = google.refusal("--endpoint-url", down, "--timeout=2")
    assert f"cannot reach {down}: Connection refused" in message
    assert "HTTP 503" in google.refusal(front(serve, "GET", (503, ""))[0], "--timeout=2")
    other = front(serve, "GET", (200, "Welcome"))[0]
    assert "does not answer as GCS does" in google.refusal(other)
    assert "did not keep the config" in google.refusal(front(serve, "POST", (200, "{}"))[0])
    google.env["HTTPS_PROXY"] = down
    assert "cannot reach Google's token service through the proxy" in google.refusal()
