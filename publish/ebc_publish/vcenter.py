"""A session with vCenter or ESXi, set up by govc's variables."""

import http.client
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, unquote
from xml.parsers.expat import ExpatError

from pyVim.connect import SmartConnect
from pyVmomi import vim, vmodl

from ebc_core.net import proxies, resource
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_publish import sdk, strict_http

_TRUST = "name its CA in GOVC_TLS_CA_CERTS, or give --insecure"
_NETWORK_ERRORS = (OSError, http.client.HTTPException, vim.fault.HostConnectFault)


@contextmanager
def session(insecure: bool) -> Iterator[Any]:
    """Log in, and give vSphere's ServiceContent. An error in the block becomes a Failure."""
    url = _url()
    user = os.environ.get("GOVC_USERNAME") or unquote(url.username or "")
    password = os.environ.get("GOVC_PASSWORD") or unquote(url.password or "")
    if not user or not password:
        raise BadUsage("set GOVC_USERNAME and GOVC_PASSWORD to a vSphere login")
    server = url.netloc.rpartition("@")[2]
    context = _tls(insecure)
    strict_http.enforce()
    socket.setdefaulttimeout(node.timeout())  # pyvmomi's first request has no timeout of its own.
    try:
        content = _log_in(url, server, user, password, context)
        try:
            yield content
        finally:
            with suppress(vmodl.MethodFault, *_NETWORK_ERRORS, ExpatError):
                content.sessionManager.Logout()
    except vim.fault.InvalidLogin:
        raise Failure(
            f"{server} does not accept the login; check GOVC_USERNAME and GOVC_PASSWORD"
        ) from None
    except vim.fault.NoPermission as fault:
        privilege = fault.privilegeId or "the privilege"
        raise Failure(f"{server} does not let {user} do this; grant {privilege}") from None
    except _NETWORK_ERRORS as error:
        raise sdk.unreachable(server, error, _TRUST) from None
    except ExpatError:
        raise Failure(f"the reply of {server} is cut short, or is not vSphere's") from None
    except vmodl.MethodFault as fault:
        kind = type(fault).__name__.rpartition(".")[2]
        detail = f" ({sdk.quoted(fault.msg)})" if fault.msg else ""
        raise Failure(f"{server} answers {kind}{detail}") from None


def _log_in(url: SplitResult, server: str, user: str, password: str, tls: ssl.SSLContext) -> Any:
    try:
        service = SmartConnect(
            protocol=url.scheme,
            host=url.hostname,
            port=url.port or proxies.PORTS[url.scheme],
            path=url.path.rstrip("/") or "/sdk",
            user=user,
            pwd=password,
            sslContext=tls,
        )
    except Exception as error:
        # pyvmomi has no class for a server that is something else.
        if type(error) is not Exception and not isinstance(error, SyntaxError):
            raise
        raise Failure(f"{server} does not answer as vSphere does; check GOVC_URL") from None
    return service.RetrieveContent()


def _url() -> SplitResult:
    given = os.environ.get("GOVC_URL", "").strip()
    try:
        url = resource.split(given if "://" in given else f"https://{given}")
    except Failure:
        url = None
    # With an unescaped /, ? or # in a password, its start would be shown as the host.
    if url is None or "@" in url.path + url.query + url.fragment:
        raise BadUsage("set GOVC_URL to the server, as HOST or https://HOST[:PORT]/sdk")
    return url


def _tls(insecure: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if insecure:
        log.debug("the server's certificate is not verified")
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    names = list(filter(None, os.environ.get("GOVC_TLS_CA_CERTS", "").split(os.pathsep)))
    for name in names:
        try:
            context.load_verify_locations(name)
        except OSError:
            raise BadUsage(f"GOVC_TLS_CA_CERTS: {name} is not a file of PEM certificates") from None
    if not names:
        context.load_default_certs()
    return context
