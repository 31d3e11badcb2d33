"""Google Secret Manager, read with the instance's service account."""

import base64

from ebc_core.net import machine_identity
from ebc_core.net.resource import endpoint
from ebc_core.net.secret_stores.replies import Ask, denied, missing
from ebc_core.net.secret_urls import Reference
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_PERMISSION = "secretmanager.versions.access (roles/secretmanager.secretAccessor)"


def read(reference: Reference, ask: Ask) -> bytes:
    project, name = reference.name.split("/")
    host, version = "secretmanager.googleapis.com", reference.options.get("version", "latest")
    if region := reference.options.get("region"):
        host = f"secretmanager.{region}.rep.googleapis.com"
        project += f"/locations/{region}"
    base = endpoint("CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER") or f"https://{host}"
    if not (token := machine_identity.google_token()):
        raise no_account(f"give it one that has {_PERMISSION}")
    url = f"{base}/v1/projects/{project}/secrets/{name}/versions/{version}:access"
    reply = ask(url, {"Authorization": f"Bearer {token}"})
    if reply.status == 200:
        return base64.b64decode(reply.field(str, "payload", "data"), b"-_")
    if reply.status == 404:
        raise missing(_PERMISSION)
    code = reply.code("error", "status")
    if reply.status in (401, 403):
        remedy = f"grant the instance's service account {_PERMISSION}, and the cloud-platform scope"
        raise denied(code, remedy)
    raise Failure(f"Google refuses ({code}); check the name, and that the version is enabled")


def no_account(remedy: str) -> Failure:
    if machine_identity.is_on_gce():
        return Transient(f"this instance has no service account; {remedy}")
    return Failure(f"this machine is not on Compute Engine, so it has no service account; {remedy}")
