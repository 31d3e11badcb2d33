"""This machine's own cloud credentials, from the metadata service of EC2 or GCE."""

import json
import os
import re
from typing import NamedTuple

from ebc_core.net import cloud_services
from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import conditions, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_SECONDS_FOR_AN_ANSWER = 5
_ROLES = "/latest/meta-data/iam/security-credentials/"


class AwsKeys(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None


class AwsIdentity(NamedTuple):
    keys: AwsKeys | None = None
    region: str | None = None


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
        return AwsIdentity(None, region)
    document = _ask(session, _ROLES + _word(role.split()[0]))
    return AwsIdentity(
        AwsKeys(*_fields(document, "AccessKeyId", "SecretAccessKey", "Token")), region
    )


def google_token() -> str | None:
    """An access token of the instance's service account, if it has one."""
    is_gce = node.dmi("product_name").startswith("Google") or conditions.is_named_platform("gcp")
    is_named = bool(os.environ.get(cloud_services.GCE.variable))
    if not ((is_gce or is_named) and (session := _session(cloud_services.GCE))):
        return None
    document = _ask(session, "/computeMetadata/v1/instance/service-accounts/default/token")
    return None if document is None else _fields(document, "access_token")[0]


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
