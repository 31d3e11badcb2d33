"""A load balancer in front of the API servers, and a client that keeps writing through it."""

import http.client
import itertools
import json
import socket
import ssl
import threading
from contextlib import ExitStack, suppress

from ebc_cluster.pki import kubeconfig, pem
from system.rig.control_planes import HUB

_PORT = 6443


def request(context, address, method, path, content=None):
    """The status, or None if no answer came."""
    connection = http.client.HTTPSConnection(address, _PORT, timeout=5, context=context)
    try:
        body = content and json.dumps(content)
        connection.request(method, path, body, {"Content-Type": "application/json"})
        return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


class _Background(ExitStack):
    def __init__(self, hub):
        super().__init__()
        self._hub, self._ended = hub, threading.Event()
        self.callback(self._ended.set)

    def _in_hub(self, work):
        def run():
            self._hub.move_this_thread_inside()
            work()

        threading.Thread(target=run, daemon=True).start()


class LoadBalancer(_Background):
    """It passes TCP through, in turn to each server whose /readyz answers."""

    def __init__(self, hub, addresses):
        super().__init__(hub)
        self.ready = dict.fromkeys(addresses, False)
        for address in addresses:
            self._in_hub(lambda address=address: self._check(address))
        self._in_hub(self._accept)

    def _check(self, address):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        while not self._ended.wait(1):
            self.ready[address] = request(context, address, "GET", "/readyz") == 200

    def _accept(self):
        with socket.create_server((HUB, _PORT)) as listener:
            self.callback(listener.shutdown, socket.SHUT_RDWR)
            for turn in itertools.count():
                try:
                    client = listener.accept()[0]
                except OSError:
                    return
                threading.Thread(target=self._serve, args=[client, turn], daemon=True).start()

    def _serve(self, client, turn):
        ready = [address for address, is_ready in self.ready.items() if is_ready]
        with client:
            for step in range(len(ready)):
                address = ready[(turn + step) % len(ready)]
                with suppress(OSError), socket.create_connection((address, _PORT)) as server:
                    threading.Thread(target=_copy, args=[client, server], daemon=True).start()
                    _copy(server, client)
                    return


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


class Writer(_Background):
    """It creates ConfigMaps, each time with the credentials that a kubeconfig has just then."""

    def __init__(self, hub, login):
        super().__init__(hub)
        self.acknowledged, self.refused, self.unanswered = [], [], 0
        self._login = login
        self._in_hub(self._write)

    def _write(self):
        for number in itertools.count():
            if self._ended.wait(0.2):
                return
            found = kubeconfig.load(self._login.read_bytes(), "kubernetes-admin")
            context = ssl.create_default_context(cadata=found.authority.decode())
            pem.load_into(context, found.certificate + found.key)
            content = {"metadata": {"name": f"write-{number}"}}
            status = request(context, HUB, "POST", "/api/v1/namespaces/default/configmaps", content)
            if status == 201:
                self.acknowledged.append(f"write-{number}")
            elif status in (401, 403):
                self.refused.append(number)
            else:
                self.unanswered += 1
