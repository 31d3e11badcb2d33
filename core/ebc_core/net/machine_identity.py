"""This machine's own cloud credentials, from the metadata service of EC2, GCE or Azure."""

import json
import os
import re
from typing import NamedTuple
from urllib.parse import urlencode

from ebc_core.net import cloud_services
from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import conditions, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_SECONDS_FOR_AN_ANSWER = 5
_ROLES = "/latest/meta-data/iam/security-credentials/"
_GOOGLE_ACCOUNT = "/computeMetadata/v1/instance/service-accounts/default"
# It answers 400 while the VM has no identity.
_AZURE = Service("Azure's IMDS", headers={"Metadata": "true"}, none=[400], not_yet=[404, 410])
_AZURE_ASSET_TAG = "7783-7084-3265-9085-8269-3286-77"


class AwsKeys(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None


class AwsIdentity(NamedTuple):
    keys: AwsKeys | None = None
    region: str | None = None
    is_instance: bool = False  # Whether it is on EC2, where it may yet be given a role.


def aws() -> AwsIdentity:
    """The keys in the usual variables, or else those of the instance's role."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if access_key := os.environ.get("AWS_ACCESS_KEY_ID"):
        secret_key, token = map(os.environ.get, ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"))
        return AwsIdentity(AwsKeys(access_key, secret_key or "", token), region)
    service = cloud_services.ec2()
    if isinstance(service, str) or not (session := _session(service)):
        return AwsIdentity(None, region)
    region = region or _ask(session, "/latest/meta-data/placement/region")
    if not (role := _ask(session, _ROLES)):
        return AwsIdentity(None, region, is_instance=True)
    document = _ask(session, _ROLES + _word(role.split()[0]))
    return AwsIdentity(
        AwsKeys(*_fields(document, "AccessKeyId", "SecretAccessKey", "Token")), region
    )


def is_on_gce() -> bool:
    is_gce = node.dmi("product_name").startswith("Google") or conditions.is_named_platform("gcp")
    return is_gce or bool(os.environ.get(cloud_services.GCE.variable))


def google_token() -> str | None:
    """An access token of the instance's service account, if it has one."""
    document = _of_google_account("token")
    return None if document is None else _fields(document, "access_token")[0]


def google_identity(audience: str) -> str | None:
    """Return a JWT in which Google tells the audience which instance this is."""
    return _of_google_account(f"identity?{urlencode({'audience': audience, 'format': 'full'})}")


def _of_google_account(item: str) -> str | None:
    session = _session(cloud_services.GCE) if is_on_gce() else None
    return _ask(session, f"{_GOOGLE_ACCOUNT}/{item}") if session else None


def is_on_azure() -> bool:
    has_tag = node.dmi("chassis_asset_tag") == _AZURE_ASSET_TAG
    return has_tag or conditions.is_named_platform("azure")


def azure_token(audience: str, client_id: str | None) -> str | None:
    """Return an access token of the VM's managed identity, if it has one."""
    query = {"api-version": "2018-02-01", "resource": audience}
    query |= {"client_id": client_id} if client_id else {}
    document = _of_azure(f"identity/oauth2/token?{urlencode(query)}")
    return None if document is None else _fields(document, "access_token")[0]


def of_azure_vm(field: str) -> str:
    return _of_azure(f"instance/compute/{field}?api-version=2021-08-01&format=text") or ""


def _of_azure(item: str) -> str | None:
    session = _session(_AZURE) if is_on_azure() else None
    return _ask(session, f"/metadata/{item}") if session else None


def _session(service: Service) -> Session | None:
    """Start a short conversation. The download that needs the credentials does the retrying."""
    with log.errors_only():
        return service.session(min(_SECONDS_FOR_AN_ANSWER, node.timeout()))


def _ask(session: Session, path: str) -> str | None:
    answer = session.get(path)
    return None if answer is None else answer.decode(errors="replace").strip()


def _fields(document: str | None, *names: str) -> list[str]:
    try:
        values = json.loads(document or "")
        return [_word(values[name]) for name in names]
    except (ValueError, LookupError, TypeError, RecursionError):
        # A role that was attached a moment ago gives a document without keys.
        raise Transient("the metadata service's credentials are not complete") from None


def _word(text: object) -> str:
    """Text that is safe in a header or a path."""
    if not isinstance(text, str) or not re.fullmatch(r"[!-~]+", text):
        raise Failure("the metadata service gave an answer that is no credential")
    return text
