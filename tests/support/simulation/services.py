"""Stand-ins for etcd and the API server. They speak real TLS, with the files that they loaded."""

import json
import socket
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler

from ebc_cluster.pki import pem


class Services:
    """A machine's etcd member and API server, from one start to the next stop."""

    def __init__(self, pki):
        self.api = _context(pki, "apiserver", "ca")
        self.etcd = _context(pki, "etcd/server", "etcd/ca")
        self.peer = pem.certificate((pki / "etcd/peer.crt").read_bytes())
        self._peer_cas = pem.certificates((pki / "etcd/ca.crt").read_bytes())

    def trusts(self, other):
        return any(pem.is_signed_by(other.peer, ca) for ca in self._peer_cas)


def _context(pki, leaf, ca):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki / f"{leaf}.crt", pki / f"{leaf}.key")
    context.load_verify_locations(pki / f"{ca}.crt")
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


class _Request(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = self.server(self.path.partition("?")[0], json.loads(body or "null"))
        self.send_response(503 if content is None else 200)
        self.send_header("Content-Length", str(len(reply := json.dumps(content).encode())))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Port(socketserver.ThreadingTCPServer):
    """`behind()` gives a TLS context and a handler, or None to hang up.

    handler(path, content) gives the reply's content, or None for an error.
    """

    daemon_threads = allow_reuse_address = True

    def __init__(self, place, behind):
        super().__init__(place, None)
        self._behind = behind
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, request, client_address):
        if found := self._behind():
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                with found[0].wrap_socket(request, server_side=True) as secure:
                    _Request(secure, client_address, found[1])
            except OSError:
                pass  # A probe hangs up after the handshake, and a client may distrust us.

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
