"""A reply that is cut short or never ends is a failure, and never an empty or partial success."""

import http.client
from contextlib import closing

import pytest

from ebc_core.net.http import make_strict, read_body
from support.node import MARKER
from support.servers import raw

STATUS = b"HTTP/1.1 200 OK\r\n"
CHUNKED = STATUS + b"Transfer-Encoding: chunked\r\n\r\n"


def get(server):
    with closing(http.client.HTTPConnection(server.host)) as connection:
        make_strict(connection, lambda: 30)
        connection.request("GET", "/")
        return read_body(connection.getresponse(), 100)


@pytest.mark.parametrize(
    "whole",
    [
        STATUS + b"Content-Type: a/b\r\nContent-Length: 5\r\n\r\nhello",
        CHUNKED + b"02\r\nhe\r\n03\r\nllo\r\n0\r\n\r\n",
    ],
    ids=["length", "chunks"],
)
def test_a_cut_at_any_byte_is_noticed(serve, whole):
    server = serve(raw(whole))
    assert get(server) == b"hello"
    for length in range(len(whole)):
        server.handler = raw(whole[:length])
        with pytest.raises(http.client.HTTPException):
            get(server)


@pytest.mark.parametrize(
    "headers",
    [
        b"Content-Length: five",
        b"Content-Length: -5",
        b"Content-Length: 2\r\nContent-Length: 5",
        b"no colon\r\nContent-Length: 5",
        b"Transfer-Encoding: gzip, chunked",
    ],
)
def test_headers_that_hide_the_end_of_the_body_are_refused(serve, headers):
    with pytest.raises(http.client.HTTPException):
        get(serve(raw(STATUS + headers + b"\r\n\r\nhe")))


BROKEN = {
    "cut in a header": raw(STATUS + b"Content-Ty"),
    "endless header": raw(STATUS + b"X: ", b"x"),
    "endless trailer": raw(CHUNKED + b"0\r\n", b"X: x\r\n"),
    "endless error": raw(b"HTTP/1.1 500 No\r\n\r\n", b"x"),
}


@pytest.mark.parametrize("case", BROKEN)
@pytest.mark.slow
def test_a_download_fails_and_keeps_the_file(node, serve, case):
    node.write("/a", "old")
    settings = f'settings.provision.files."/a".contents.source = "{serve(BROKEN[case]).url}"'
    done = node.run("ebc-apply", "--timeout", "0.3", "-", stdin=settings, code=1)
    assert "gave up" in done.stderr
    assert (node / "/a").read_text() == "old"


@pytest.mark.slow
def test_each_of_the_fetch_timeouts_bounds_its_whole_wait(node, serve):
    server = serve(BROKEN["endless header"])
    settings = f"""[settings.provision]
    fetch = {{ response-timeout = 0.1, total-timeout = 0.8 }}
    files."/a".contents.source = "{server.url}"
    """
    assert "total timeout of 0.8 s" in node.run("ebc-apply", "-", stdin=settings, code=1).stderr
    assert len(server.requests) > 1


@pytest.mark.parametrize("case", ["cut in a header", "endless header"])
def test_a_metadata_service_fails_the_boot(node, serve, case):
    node.env["GCE_METADATA_HOST"] = serve(BROKEN[case]).host
    assert "gave up" in node.ebc("--variant", "gcp", "--timeout", "0.5", code=1).stderr
    assert not (node / MARKER).exists()
