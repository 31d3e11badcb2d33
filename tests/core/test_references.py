"""Configs that point to others, fetched by a real provider from loopback servers."""

import base64
import gzip
from urllib.parse import urlsplit

import pytest

from ebc_core.net import proxies
from ebc_core.net.options import FetchOptions
from support import tls
from support.ignition import config, data, digest, file, refers
from support.node import HI, OK, USER_DATA
from support.servers import HANG, RESET, free_port, site

TRACE = {"EARLY_BOOT_CONFIG_LOG_LEVEL": "trace"}


def provide(node, stub):
    node.write(USER_DATA, stub)
    return node.provide("local-file")


def refusal(node, stub, **env):
    node.write(USER_DATA, stub)
    message = node.refusal("local-file", env=TRACE | env)
    assert "CANARY" not in message
    return message


@pytest.mark.parametrize("version", ["2.3.0", "3.3.0"])
@pytest.mark.parametrize("how", [None, "replace"])
def test_a_stub_lifts_the_size_limit_for_toml(node, serve, version, how):
    body = OK + b"\n#" + b"x" * 100_000
    url = serve(site({"/c": gzip.compress(body)})).url + "/c"
    reference = {"source": url, "compression": "gzip", "verification": {"hash": digest(body)}}
    assert provide(node, refers(reference, version=version, how=how)) == HI


def test_a_signed_url_is_sent_byte_for_byte(node, serve):
    target = "/b//x/../a%2fb%7E+c?z=%2b+&blank=&a&sig=A%2Fb%3d[1]"
    assert provide(node, refers(serve(site({target: OK})).url + target)) == HI


def test_headers_and_passwords_do_not_follow_a_redirect(node, serve):
    server = serve(site({"/a": (302, "", {"Location": "/b?s=%2f"}), "/b?s=%2f": OK}))
    other = serve(site({"/": (307, "", {"Location": f"{server.url}/a"})}))
    reference = {
        "source": f"http://u:p%40@{other.host}",
        "httpHeaders": [{"name": "X-K", "value": "v"}],
    }
    assert provide(node, refers(reference)) == HI
    first = other.requests[0].headers
    assert (first["X-K"], first["Authorization"]) == (
        "v",
        f"Basic {base64.b64encode(b'u:p@').decode()}",
    )
    assert not any(r.headers["X-K"] or r.headers["Authorization"] for r in server.requests)


def test_a_request_for_a_config_names_the_newest_spec_unless_the_stub_names_another(node, serve):
    server = serve(site({"/": (302, "", {"Location": "/c"}), "/c": OK}))
    own = {"source": f"{server.url}/c", "httpHeaders": [{"name": "accept", "value": "a/b"}]}
    provide(node, refers(server.url, own))
    newest = "application/vnd.coreos.ignition+json;version=3.6.0, */*;q=0.1"
    assert [r.headers.get_all("Accept") for r in server.requests] == [[newest], [newest], ["a/b"]]


@pytest.mark.slow
def test_passing_faults_are_retried(node, serve):
    faults = [(503, ""), RESET, (200, OK[:5], {"Content-Length": 99}), (429, ""), HANG]
    server = serve(lambda _: faults.pop(0) if faults else (200, OK))
    found = provide(node, refers(server.url, ignition={"timeouts": {"httpResponseHeaders": 1}}))
    assert found["motd"] == "hi"


def test_a_chunked_reply(node, serve):
    def chunked(request):
        body = b"".join(b"1\r\n%c\r\n" % byte for byte in gzip.compress(OK)) + b"0\r\n\r\n"
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body)

    assert provide(node, refers({"source": serve(chunked).url, "compression": "gzip"})) == HI


@pytest.mark.parametrize(
    "query, reply, message",
    [
        (
            "X-Amz-Date=20200101T000000Z&X-Amz-Expires=60",
            (403, "<Error><Code>AccessDenied</Code>CANARY</Error>"),
            "HTTP 403 (AccessDenied): the signed URL expired at 2020-01-01T00:01:00Z",
        ),
        (
            "X-Goog-Date=20990101T000000Z&X-Goog-Expires=9",
            (400, "<Code>ExpiredToken</Code>"),
            "expired",
        ),
        (
            "Expires=99999999999999999999",
            (403, "<Code>SignatureDoesNotMatch</Code>"),
            "was changed",
        ),
        ("", (404, "CANARY"), "/c: HTTP 404"),
        ("", (302, "", {"Location": "file:///etc/CANARY"}), "file: URLs are not supported"),
        ("", (200, "motd=CANARY"), "/c: TOML error at line 1"),
        ("", (200, gzip.compress(bytes(17 << 20))), "limit of 16 MiB"),
        ("", (200, bytes(17 << 20)), "limit of 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_final_answers_are_asked_for_once(node, serve, query, reply, message):
    server = serve(lambda _: reply)
    assert message in refusal(node, refers(f"http://u:CANARY@{server.host}/c?{query}&sig=CANARY"))
    assert len(server.requests) == 1


def test_a_wrong_hash(node, serve):
    reference = {
        "source": serve(site({"/": OK})).url,
        "verification": {"hash": digest("", "sha256")},
    }
    assert "does not match its sha256 hash" in refusal(node, refers(reference))


@pytest.mark.slow
def test_the_last_real_error_is_kept(node, serve):
    brief = {"EARLY_BOOT_CONFIG_TIMEOUT": "1"}
    assert "after 1 s: HTTP 500" in refusal(node, refers(serve(lambda _: (500, "")).url), **brief)
    assert "refused" in refusal(node, refers(f"http://127.0.0.1:{free_port()}/?CANARY"), **brief)
    stub = refers(serve(lambda _: HANG).url, ignition={"timeouts": {"httpTotal": 1}})
    assert "total timeout of 1 s" in refusal(node, stub)


def test_cycles_and_depth(node, serve):
    pages = {}
    url = serve(site(pages)).url
    pages |= {"/a": refers(f"{url}/b"), "/b": refers(f"{url}/a")}
    assert "remove the cycle" in refusal(node, pages["/a"])
    pages |= {f"/{n}": refers(f"{url}/{n + 1}") for n in range(11)} | {"/11": OK}
    assert provide(node, refers(f"{url}/2", f"{url}/2")) == HI
    assert "limit of 10 deep" in refusal(node, refers(f"{url}/1"))


def test_the_stubs_proxy_and_ca_reach_the_config_and_its_files(node, serve, tmp_path):
    ca, context = tls.authority(tmp_path)
    pages = {"/f": "payload"}
    bucket, proxy = serve(site(pages), tls=context), serve(tls.proxy)
    bucket.host = f"{tls.PROXIED_HOST}:{bucket.server_address[1]}"
    bucket.url = f"https://{bucket.host}"
    pages["/c"] = config(files=[file("/f", {"source": f"{bucket.url}/f"})])
    assert "certificate is not trusted" in refusal(node, refers(f"{bucket.url}/c"))
    remote_ca = {"source": serve(site({"/": f"# é\n{ca}"})).url}
    for source, direct in (({"source": data(ca)}, []), (remote_ca, [remote_ca["source"][7:]])):
        section = {
            "proxy": {"httpProxy": f"http://u:p@{proxy.host}", "noProxy": direct},
            "security": {"tls": {"certificateAuthorities": [source]}},
        }
        node.write(USER_DATA, refers(f"{bucket.url}/c", how="replace", ignition=section))
        node.ebc("--variant", "metal")
        node.run("ebc-apply")
    assert (node / "/f").read_text() == "payload"
    seen = [(r.path, r.headers["Proxy-Authorization"]) for r in proxy.requests]
    assert seen == [(bucket.host, "Basic dTpw")] * 4


def test_a_plain_request_through_a_proxy(node, serve):
    proxy = serve(tls.proxy)
    stub = refers("http://bucket.test/a%2f?s=%2b", ignition={"proxy": {"httpProxy": proxy.host}})
    assert provide(node, stub)["motd"] == "from the proxy"
    assert proxy.requests[0].path == "http://bucket.test/a%2f?s=%2b"
    stub = refers(
        "https://bucket.test/", ignition={"proxy": {"httpsProxy": serve(lambda _: (407, "")).url}}
    )
    assert "the proxy answers HTTP 407" in refusal(node, stub)


@pytest.mark.parametrize(
    "rule, direct, proxied",
    [
        ("a.test", ["a.test", "x.A.test:81"], ["xa.test"]),
        (".a.test", ["x.a.test"], ["a.test"]),
        ("a.test:81", ["a.test:81"], ["a.test"]),
        ("10.0.0.0/8, ::2", ["10.1.2.3", "[::2]"], ["11.0.0.1", "a.test"]),
        ("[::2]:81", ["[::2]:81"], ["[::2]"]),
        ("", ["127.0.0.1:81", "127.9.9.9", "[::1]", "LocalHost", "localhost."], ["a.test"]),
        ("*", ["a.test", "10.0.0.1"], []),
    ],
)
def test_no_proxy(rule, direct, proxied):
    settings = FetchOptions(http_proxy="p:1", no_proxy=[rule])
    chosen = [h for h in direct + proxied if proxies.choose(settings, urlsplit(f"http://{h}/"))]
    assert chosen == proxied


def test_check_follows_references_only_when_asked(node, serve):
    server = serve(site({"/": "settings.provision.nope = 1"}))
    stub = node.write("/stub.ign", refers(server.url))
    assert "--fetch" in node.ebc("check", stub).stderr
    assert not server.requests
    assert "nope is unknown" in node.ebc("check", "--fetch", stub, code=1).stderr
