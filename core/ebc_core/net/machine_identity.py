"""This machine's own cloud credentials, from the metadata service of EC2 or GCE."""

import http.client
import json
import os
import re
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from ebc_core.net import resource
from ebc_core.net.http import make_strict, read_body
from ebc_core.net.transfer import network_errors
from ebc_core.runtime import conditions, node
from ebc_core.runtime.deadline import Deadline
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
    firmware = " ".join(map(node.dmi, ("sys_vendor", "bios_vendor", "bios_version"))).lower()
    is_ec2 = "amazon" in firmware or conditions.is_named_platform("aws")
    is_allowed = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "true"
    urls = _urls("AWS_EC2_METADATA_SERVICE_ENDPOINT", is_ec2 and is_allowed, "[fd00:ec2::254]")
    if not urls:
        return AwsIdentity(None, region)
    lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
    session = {"X-aws-ec2-metadata-token": _word(_ask(urls, "PUT", "/latest/api/token", lifetime))}
    region = region or _ask(urls, "GET", "/latest/meta-data/placement/region", session)
    if not (role := _ask(urls, "GET", _ROLES, session)):
        return AwsIdentity(None, region)
    document = _ask(urls, "GET", _ROLES + _word(role.split()[0]), session)
    return AwsIdentity(
        AwsKeys(*_fields(document, "AccessKeyId", "SecretAccessKey", "Token")), region
    )


def google_token() -> str | None:
    """An access token of the instance's service account, if it has one."""
    is_gce = node.dmi("product_name").startswith("Google") or conditions.is_named_platform("gcp")
    if not (urls := _urls("GCE_METADATA_HOST", is_gce, "[fd20:ce::254]")):
        return None
    path = "/computeMetadata/v1/instance/service-accounts/default/token"
    document = _ask(urls, "GET", path, {"Metadata-Flavor": "Google"})
    return None if document is None else _fields(document, "access_token")[0]


def _urls(variable: str, is_this_platform: bool, ipv6_address: str) -> list[str]:
    """No service is asked on another platform, and no default address under --root."""
    named = os.environ.get(variable)
    if is_this_platform:
        named = named or os.environ.get("EARLY_BOOT_CONFIG_METADATA_URL")
    if named:
        return [named if "://" in named else f"http://{named}"]
    if is_this_platform and node.is_live():
        return ["http://169.254.169.254", f"http://{ipv6_address}"]
    return []


def _ask(urls: Sequence[str], method: str, path: str, headers: dict[str, str]) -> str | None:
    """The first answer from any address, or None for 404. No proxy is used, and no redirect."""
    reasons = []
    for url in urls:
        try:
            status, body = _request(url, method, path, headers)
        except Transient as error:
            reasons.append(str(error))
            continue
        if status in (200, 404):
            return body.decode(errors="replace").strip() if status == 200 else None
        kind = Transient if status in (401, 429) or status >= 500 else Failure
        raise kind(f"the metadata service gave HTTP {status} when asked for credentials")
    raise Transient(f"the metadata service gave no credentials: {reasons[0]}")


def _request(url: str, method: str, path: str, headers: dict[str, str]) -> tuple[int, bytes]:
    parts = resource.split(url)
    connection = http.client.HTTPConnection(parts.hostname or "", parts.port or 80)
    with closing(connection), network_errors():
        make_strict(connection, Deadline(min(_SECONDS_FOR_AN_ANSWER, node.timeout())).remaining)
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, read_body(reply, 1 << 16)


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
