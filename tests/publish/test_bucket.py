"""The stub, and all that is refused before a store is asked. tests/system has the real stores."""

import json
import sys

import pytest

from ebc_core.net import resource
from ebc_core.runtime.errors import BadUsage
from ebc_publish import stub
from ebc_publish.store import Place
from support import tls
from support.ignition import config, digest
from support.node import HI, OK
from support.publishing import PROGRAM, aws, instance, reference, refusal

BUCKET = "demo-bootstrap-ignition"


def s3(objects, taken=False, to_strangers=403):
    """A handler for an S3 account with no buckets."""

    def handle(request):
        path, _, query = request.path.partition("?")
        if not request.headers["Authorization"] and "X-Amz-Signature" not in query:
            return to_strangers, objects[path] if to_strangers == 200 else ""
        if path == "/":
            return 200, "<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>"
        if query.startswith("versions"):
            keys = (f"<Version><Key>{each.split('/', 2)[2]}</Key></Version>" for each in objects)
            return 200, f"<ListVersionsResult>{''.join(keys)}</ListVersionsResult>"
        if path == f"/{BUCKET}":
            return (409, "<Error><Code>BucketAlreadyExists</Code></Error>") if taken else (200, "")
        if request.command == "PUT":
            objects[path] = request.body
        elif request.command == "DELETE":
            del objects[path]
        return 200, objects[path] if request.command == "GET" else ""

    return handle


def flags(server):
    return "bucket", "--name=demo", "--store=s3", f"--endpoint-url={server.url}"


def test_a_stub_leads_to_the_config(node, serve, tmp_path):
    objects = {}
    done = node.run(PROGRAM, *flags(serve(s3(objects))), stdin=OK.decode(), env=aws(tmp_path))
    assert list(objects.values()) == [OK]
    assert json.loads(done.stdout)["ignition"]["version"] == "2.3.0"
    assert reference(done.stdout)["verification"] == {"hash": digest(OK)}
    assert "X-Amz-Expires=3600&" in reference(done.stdout)["source"]
    assert "the URL expires at 20" in done.stderr
    assert "X-Amz" not in done.stderr
    assert node.provide("gce-metadata", env=instance(serve, done.stdout)) == HI


@pytest.mark.slow
def test_a_signed_stub_is_private_and_its_config_has_no_byte_order_mark(node, serve, tmp_path):
    objects, saved, given = {}, tmp_path / "stub.ign", config("3.3.0")
    given = given.encode() if isinstance(given, str) else given
    with open(saved, "w") as stdout:
        saved.chmod(0o644)
        command = PROGRAM, *flags(serve(s3(objects))), node.write("/a", b"\xef\xbb\xbf" + given)
        node.run(*command, env=aws(tmp_path), stdout=stdout)
    assert list(objects.values()) == [given]
    assert reference(saved.read_text())["verification"] == {"hash": digest(given)}
    assert saved.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "spec, may_raise, result",
    [("3.0.0", True, "3.2.0"), ("3.0.0", False, None), ("2.3.0", True, None)],
)
def test_a_gs_url_needs_a_later_spec(capfd, spec, may_raise, result):
    assert stub.for_gs_url(spec, may_raise) == (result or spec)
    assert ("has no gs:// URLs" in capfd.readouterr().err) == (result is None)


@pytest.mark.parametrize("status, message", [(200, "is public"), (500, "cannot see whether")])
def test_only_a_bucket_that_refuses_strangers_gets_it(node, serve, tmp_path, status, message):
    objects = {}
    server = serve(s3(objects, to_strangers=status))
    assert message in refusal(node, *flags(server), stdin=OK.decode(), env=aws(tmp_path))
    assert objects == {} and not any(OK in request.body for request in server.requests)


def test_a_strangers_bucket_gets_nothing(node, serve, tmp_path):
    objects = {}
    server = serve(s3(objects, taken=True))
    message = refusal(node, *flags(server), stdin=OK.decode(), env=aws(tmp_path))
    assert "is not a bucket of your account, and its name is taken" in message
    assert objects == {}


@pytest.mark.parametrize(
    ("arguments", "data", "code", "message"),
    [
        ([], "settings.motd = CANARY", 1, "stdin: TOML error"),
        (["--name=Demo"], OK, 2, "only lower-case letters"),
        (["--expires=7d1s"], OK, 2, "maximum of 7d"),
        (["--expires=60"], OK, 2, "with its unit"),
        (["--proxy=socks5://u:CANARY@p.test"], OK, 2, "a proxy must be http://"),
        (["--proxy=p.test", "--ignition-version=2.3"], OK, 2, "no place for --proxy"),
        (["--ignition-version=2.3"], config("3.3.0"), 2, "the config is of spec 3"),
        (["--ca-file", __file__], OK, 1, "needs valid certificates"),
        (["--delete", "-"], OK, 2, "--delete does not go with FILES"),
        (["--delete", "--files-dir=/"], OK, 2, "--delete does not go with --files-dir"),
        (["--project=p"], OK, 2, "--store s3 does not go with --project"),
    ],
)
@pytest.mark.slow
def test_refused_before_any_call(node, serve, tmp_path, arguments, data, code, message):
    server = serve(s3({}))
    stdin = data.decode() if isinstance(data, bytes) else data
    done = node.run(PROGRAM, *flags(server), *arguments, stdin=stdin, code=code, env=aws(tmp_path))
    assert message in done.stderr
    assert "CANARY" not in done.stderr
    assert (done.stdout, server.requests) == ("", [])


@pytest.mark.parametrize(
    ("asked", "generation", "sections", "expected"),
    [
        (None, None, [], "2.3.0"),
        (None, None, ["security"], "2.3.0"),
        (None, None, ["proxy", "security"], "2.4.0"),
        (None, 2, ["proxy"], "2.4.0"),
        (None, 3, ["security"], "3.0.0"),
        (None, 3, ["proxy"], "3.1.0"),
        ("3.4", None, ["proxy"], "3.4.0"),
        ("2.2.0", 2, ["security"], "2.2.0"),
        ("2.1", None, ["security"], None),
        ("3.0", 3, ["proxy"], None),
        ("3.3", 2, [], None),
        ("3", None, [], None),
    ],
)
def test_the_stubs_version(asked, generation, sections, expected):
    if expected:
        assert stub.version(asked, generation, dict.fromkeys(sections)) == expected
    else:
        with pytest.raises(BadUsage):
            stub.version(asked, generation, dict.fromkeys(sections))


def test_only_certificates_reach_the_stub(tmp_path):
    tls.authority(tmp_path)
    with_key = tmp_path / "server.pem"
    certificate, key = with_key.read_bytes().split(b"-----BEGIN PRIVATE")
    assert key
    sections = stub.network(None, [], [with_key, with_key])
    (authority,) = sections["security"]["tls"]["certificateAuthorities"]
    assert resource.payload(authority["source"]) == certificate


NAMES = {
    "gcs s3": ["abc", "a.b-c", "a" * 63],
    "gcs": ["a_b", f"{'a' * 63}.b", "xn--a", "a-s3alias"],
    "s3": ["goog-a", "my-g00gle"],
    "": ["", "ab", "Abc", "-ab", "ab.", "a..b", "a/b", "a" * 64, "10.0.0.1", "abc\n", "äbc"],
}


@pytest.mark.parametrize("store", ["gcs", "s3"])
def test_bucket_names(store):
    for accepting, names in NAMES.items():
        for name in names:
            place = Place(store, "demo", name, None, None, None, None)
            if store in accepting:
                place.check()
            else:
                with pytest.raises(BadUsage, match="change --bucket"):
                    place.check()


@pytest.mark.parametrize(
    ("module", "arguments", "named"),
    [
        ("google", ["bucket", "--name=demo"], "early-boot-config[gcs]"),
        ("boto3", ["bucket", "--name=demo", "--store=s3"], "early-boot-config[s3]"),
        ("pycdlib", ["iso", "-o", "-"], "early-boot-config[iso]"),
        ("pyVmomi", ["vsphere", "--vm=demo"], "pip install pyvmomi"),
    ],
)
def test_a_missing_library_is_one_line(node, module, arguments, named):
    hidden = f"import sys; sys.modules['{module}'] = None; import ebc_publish.main as m; m.main()"
    done = node.run(sys.executable, "-c", hidden, *arguments, stdin=OK.decode(), code=1)
    (line,) = done.stderr.splitlines()
    assert named in line
