"""Vault's key-value engines, of either version, read after a login with the machine's identity."""

import base64
import json
import os
import re
import tomllib
from collections.abc import Mapping
from urllib.parse import quote

from ebc_core.net import machine_identity, resource
from ebc_core.net.secret_stores import aws, azure, credentials, google
from ebc_core.net.secret_stores.replies import Ask, Reply, denied, missing
from ebc_core.net.secret_urls import VAULT_OPTIONS, Reference, check_option
from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure

_DEFAULTS = "/etc/early-boot-config/vault.toml"
_STS, _WHO_AM_I = "https://sts.amazonaws.com/", b"Action=GetCallerIdentity&Version=2011-06-15"
_Options = dict[str, str]


def read(reference: Reference, ask: Ask) -> bytes:
    """Return all the secret's fields, as a JSON object."""
    options = _defaults() | reference.options
    if not (address := options.get("address", "").rstrip("/")):
        raise Failure(f"Vault's address is not known; add ?address=URL, or set it in {_DEFAULTS}")
    headers = {"X-Vault-Request": "true"}
    if "namespace" in options:
        headers["X-Vault-Namespace"] = options["namespace"]

    def call(path: str, body: Mapping[str, str] | None = None, query: str = "") -> Reply:
        sent = None if body is None else json.dumps(body).encode()
        return ask(f"{address}/v1/{quote(path)}{query}", headers, sent)

    method = options.get("auth") or _usual_method(options)
    if method == "token":
        headers["X-Vault-Token"] = _word(os.environ.get("VAULT_TOKEN") or _credential("token"))
    elif method:
        login = f"auth/{options.get('auth-mount', method).strip('/')}/login"
        reply = call(login, _proof(method, options))
        if reply.status != 200:
            role = f"the role {options['role']}" if "role" in options else "a role"
            raise denied(f"HTTP {reply.status}", f"bind {role} at {login} to this machine")
        headers["X-Vault-Token"] = _word(reply.field(str, "auth", "client_token"))

    # Vault tells any token that may read below a mount which engine is there.
    engine, path = call(f"sys/internal/ui/mounts/{reference.name}"), reference.name
    has_versions = engine.find("data", "options", "version") == "2"
    if has_versions:
        mount = engine.field(str, "data", "path")
        path = f"{mount}data/{path.removeprefix(mount)}"
    elif "version" in options and engine.status == 200:
        raise Failure("this engine keeps no versions; remove ?version=")
    query = f"?version={options['version']}" if "version" in options else ""
    reply = engine if engine.status in (401, 403) else call(path, query=query)
    if reply.status == 200:
        fields = reply.field(dict, *["data"] * (1 + has_versions))
        if resource.is_plain_http(address):
            log.advise(f"others on the network can read what {address} sends; use https")
        return json.dumps(fields, ensure_ascii=False).encode()
    if reply.status == 404:
        raise missing(f'the capability "read" on {path}')
    if reply.status not in (401, 403):
        raise Failure(f"Vault answers HTTP {reply.status}; check its address, and the version")
    if not method:
        raise Failure(f'"read" on {path} needs a login; add ?role=NAME, or set it in {_DEFAULTS}')
    if reply is engine:
        path += f" ({path.replace('/', '/data/', 1)} in an engine of version 2)"
    raise denied(f"HTTP {reply.status}", f'give this machine\'s policy "read" on {path}')


def _defaults() -> _Options:
    try:
        found = tomllib.loads((limits.read_node_file(_DEFAULTS) or b"").decode("utf-8-sig"))
        for option, value in found.items():
            if option not in VAULT_OPTIONS:
                raise Failure(f"its keys may be only {', '.join(VAULT_OPTIONS)}")
            check_option(option, value)
    except (Failure, ValueError) as error:
        raise Failure(f"{_DEFAULTS}: {error}") from None
    for option, variable in (("address", "VAULT_ADDR"), ("namespace", "VAULT_NAMESPACE")):
        if value := os.environ.get(variable, "").strip():
            check_option(option, value)
            found[option] = value
    return found


def _usual_method(options: _Options) -> str | None:
    """Return how this machine can log in. Without a way, a Vault proxy may do so for it."""
    if "role" in options:
        if machine_identity.is_on_gce():
            return "gcp"
        return "azure" if machine_identity.is_on_azure() else "aws"
    if os.environ.get("VAULT_TOKEN") or credentials.find("vault.token"):
        return "token"
    return "approle" if credentials.find("vault.role-id") else None


def _proof(method: str, options: _Options) -> dict[str, str]:
    """Return the body of a login."""
    if method == "approle":
        has_secret = credentials.find("vault.secret-id")
        secret = {"secret_id": _credential("secret-id")} if has_secret else {}
        return {"role_id": _credential("role-id")} | secret
    if not (role := options.get("role")):
        raise Failure(f"a login with {method} needs ?role=NAME")
    remedy = f"Vault's role {role} needs a cloud's identity"
    if method == "aws":
        return {"role": role} | _signed_for_sts(options, remedy)
    if method == "gcp":
        if not (jwt := machine_identity.google_identity(f"http://vault/{role}")):
            raise google.no_account(remedy)
        return {"role": role, "jwt": jwt}
    jwt = azure.token(options.get("resource", "https://management.azure.com/"), options, remedy)
    scale_set = machine_identity.of_azure_vm("vmScaleSetName")
    return {
        "role": role,
        "jwt": jwt,
        "subscription_id": machine_identity.of_azure_vm("subscriptionId"),
        "resource_group_name": machine_identity.of_azure_vm("resourceGroupName"),
        "vmss_name" if scale_set else "vm_name": scale_set or machine_identity.of_azure_vm("name"),
    }


def _signed_for_sts(options: _Options, remedy: str) -> dict[str, str]:
    """Return a signed request, with which Vault asks AWS who we are."""
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if "server-id" in options:
        headers["X-Vault-AWS-IAM-Server-ID"] = options["server-id"]
    headers = aws.signed(_STS, headers, _WHO_AM_I, aws.identity(remedy)[0], "sts", "us-east-1")
    listed = json.dumps({name: [value] for name, value in headers.items()})
    parts = {"url": _STS.encode(), "body": _WHO_AM_I, "headers": listed.encode()}
    encoded = {f"iam_request_{name}": base64.b64encode(x).decode() for name, x in parts.items()}
    return {"iam_http_request_method": "POST"} | encoded


def _credential(name: str) -> str:
    if (value := credentials.find(f"vault.{name}")) is None:
        raise Failure(f"the login needs the systemd credential vault.{name}")
    return value.decode("utf-8-sig").strip()


def _word(token: str) -> str:
    if not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise Failure("the token for Vault is not one word")
    return token
