"""Loopback HTTP servers."""

import json
import socket
import socketserver
import struct
import threading
from http.server import BaseHTTPRequestHandler

RESET = "reset"
HANG = "hang"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class _Request(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        reply = self.server.handler(self)
        if reply == HANG:
            self.server.closing.wait()
        elif reply == RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif reply is not None:
            status, body, headers = (*reply, {})[:3]
            body = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_PATCH = do_HEAD = do_DELETE = do_CONNECT = answer

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingTCPServer):
    """handler(request) gives (status, body[, headers]), RESET, HANG, or None once it has replied.

    `address` is (host, port), or the path of a Unix socket.
    """

    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, handler, address=("127.0.0.1", 0), tls=None):
        unix = isinstance(address, str)
        six = ":" in address[0]
        self.address_family = socket.AF_UNIX if unix else socket.AF_INET6 if six else socket.AF_INET
        super().__init__(address, _Request)
        self.handler, self.requests, self.closing = handler, [], threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        if not unix:
            self.host = f"{f'[{address[0]}]' if six else address[0]}:{self.server_address[1]}"
            self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        pass  # Clients hang up on purpose in these tests.

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


def site(pages):
    """A handler that serves a dict of path to body, or to a whole reply."""

    def handle(request):
        page = pages.get(request.path, (404, ""))
        return page if isinstance(page, tuple) else (200, page)

    return handle


def raw(reply, then_trickle=b""):
    """A handler that sends these bytes and hangs up, or goes on to repeat `then_trickle`."""

    def handle(request):
        request.wfile.write(reply)
        while then_trickle and not request.server.closing.wait(0.02):
            request.wfile.write(then_trickle)

    return handle


def imds(user_data, region="eu-west-1", put=(), get=()):
    """An IMDS that requires a token. `put` and `get` are replies to give first."""
    first = {"PUT": list(put), "GET": list(get)}

    def handle(request):
        if first[request.command]:
            return first[request.command].pop(0)
        if request.command == "PUT":
            lifetime = int(request.headers.get("X-aws-ec2-metadata-token-ttl-seconds", 0))
            valid = request.path == "/latest/api/token" and 1 <= lifetime <= 21600
            return (200, "TOKEN-CANARY") if valid else (400, "")
        if request.headers.get("X-aws-ec2-metadata-token") != "TOKEN-CANARY":
            return 401, ""
        if request.path.endswith("/dynamic/instance-identity/document"):
            return 200, json.dumps({"region": region, "instanceId": "i-0abc", "kernelId": None})
        if request.path.endswith("/user-data") and user_data is not None:
            return 200, user_data
        return 404, ""

    return handle


def with_role(handler, access_key, secret_key, token):
    """An `imds` handler whose instance has a role with these keys."""
    roles = "/latest/meta-data/iam/security-credentials/"
    keys = {"AccessKeyId": access_key, "SecretAccessKey": secret_key, "Token": token}
    pages = {roles: "node", f"{roles}node": json.dumps(keys)}

    def handle(request):
        reply = handler(request)
        return (200, pages[request.path]) if reply[0] == 404 and request.path in pages else reply

    return handle
