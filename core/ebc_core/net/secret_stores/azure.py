"""Azure Key Vault, read with the VM's managed identity."""

from ebc_core.net import machine_identity
from ebc_core.net.resource import endpoint
from ebc_core.net.secret_stores.replies import Ask, denied, missing
from ebc_core.net.secret_urls import Reference
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_PERMISSION = "the role Key Vault Secrets User, or Get in an access policy"


def read(reference: Reference, ask: Ask) -> bytes:
    host, name = reference.name.split("/")
    vault, _, domain = host.partition(".")
    domain = domain or "vault.azure.net"
    bearer = token(f"https://{domain}", reference.options, f"give it one that has {_PERMISSION}")
    base = endpoint("EARLY_BOOT_CONFIG_KEY_VAULT_URL") or f"https://{vault}.{domain}"
    url = f"{base}/secrets/{name}/{reference.options.get('version', '')}".removesuffix("/")
    reply = ask(f"{url}?api-version=7.4", {"Authorization": f"Bearer {bearer}"})
    if reply.status == 200:
        return reply.field(str, "value").encode()
    if reply.status == 404:
        raise missing(_PERMISSION)
    inner = ("error", "innererror", "code")
    code = reply.code(*inner) if reply.find(*inner) else reply.code("error", "code")
    if reply.status in (401, 403) and code != "SecretDisabled":
        raise denied(code, f"grant the VM's managed identity {_PERMISSION}")
    raise Failure(f"Azure refuses ({code}); check the name, and that the secret is enabled")


def token(audience: str, options: dict[str, str], remedy: str) -> str:
    """Return a token of the VM's identity, which may be assigned at any moment."""
    if found := machine_identity.azure_token(audience, options.get("client-id")):
        return found
    if machine_identity.is_on_azure():
        raise Transient(f"this VM has no managed identity, or several and no ?client-id=; {remedy}")
    raise Failure(f"this machine is not on Azure, so it has no managed identity; {remedy}")
