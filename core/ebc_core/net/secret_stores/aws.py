"""AWS Secrets Manager and SSM Parameter Store, read with the instance's role."""

import base64
import json
import re
from collections.abc import Mapping

from ebc_core.net import machine_identity
from ebc_core.net.machine_identity import AwsKeys
from ebc_core.net.resource import endpoint
from ebc_core.net.secret_stores.replies import Ask, Reply, denied, missing
from ebc_core.net.secret_urls import Reference, check_option
from ebc_core.runtime.errors import Failure, missing_library
from ebc_core.runtime.retry import Transient

# For each service: the start of its actions' names, and its name in an endpoint's variable.
_SERVICES = {"secretsmanager": ("secretsmanager", "SECRETS_MANAGER"), "ssm": ("AmazonSSM", "SSM")}
_MISSING = ("ResourceNotFoundException", "ParameterNotFound", "ParameterVersionNotFound")


def secrets_manager(reference: Reference, ask: Ask) -> bytes:
    request = {"SecretId": reference.name}
    if version := reference.options.get("version"):
        request["VersionId" if re.fullmatch(r"[\w-]{32,64}", version) else "VersionStage"] = version
    reply = _call("secretsmanager", "GetSecretValue", request, reference, ask)
    if reply.find("SecretBinary"):
        return base64.b64decode(reply.field(str, "SecretBinary"))
    return reply.field(str, "SecretString").encode()


def parameter(reference: Reference, ask: Ask) -> bytes:
    name = reference.name
    if "/" in name and not name.startswith(("/", "arn:")):
        name = f"/{name}"
    if version := reference.options.get("version"):
        name += f":{version}"
    reply = _call("ssm", "GetParameter", {"Name": name, "WithDecryption": True}, reference, ask)
    return reply.field(str, "Parameter", "Value").encode()


def _call(
    service: str, action: str, request: Mapping[str, object], reference: Reference, ask: Ask
) -> Reply:
    permission, (prefix, variable) = f"{service}:{action}", _SERVICES[service]
    keys, own_region = identity(f"give it a role that has {permission}")
    in_arn = re.match(r"arn:[^:]*:[^:]*:([^:]+):", reference.name)
    if not (region := reference.options.get("region") or (in_arn[1] if in_arn else own_region)):
        raise Failure("the region is not known; add ?region=NAME, or set AWS_REGION")
    check_option("region", region)
    host = f"{service}.{region}.amazonaws.com" + (".cn" if region.startswith("cn-") else "")
    url = (endpoint(f"AWS_ENDPOINT_URL_{variable}", "AWS_ENDPOINT_URL") or f"https://{host}") + "/"
    headers = {"Content-Type": "application/x-amz-json-1.1", "X-Amz-Target": f"{prefix}.{action}"}
    body = json.dumps(request).encode()
    reply = ask(url, signed(url, headers, body, keys, service, region), body)
    if reply.status == 200:
        return reply
    if (code := reply.code("__type")) in _MISSING:
        raise missing(f"{permission} in {region}")
    if "Throttl" in code:
        raise Transient(code)
    if reply.status in (401, 403) or re.search("Denied|Decrypt|Client|Token|Signature", code):
        raise denied(code, f"grant the instance's role {permission}, and kms:Decrypt for its key")
    raise Failure(f"AWS refuses {permission} ({code}); check the name, and that it is not deleted")


def identity(remedy: str) -> tuple[AwsKeys, str | None]:
    """Return this machine's keys and region. On EC2, a role may be attached at any moment."""
    found = machine_identity.aws()
    if found.keys:
        return found.keys, found.region
    if found.is_instance:
        raise Transient(f"this instance has no role; {remedy}")
    raise Failure(f"this machine is not on EC2, and has no AWS_ACCESS_KEY_ID; {remedy}")


def signed(
    url: str, headers: Mapping[str, str], body: bytes, keys: AwsKeys, service: str, region: str
) -> dict[str, str]:
    """Return the headers of a POST, with its signature."""
    try:  # A weak dependency.
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials
    except ImportError:
        raise missing_library("signing a request to AWS", "botocore", "s3") from None
    request = AWSRequest("POST", url, headers, body)
    SigV4Auth(Credentials(*keys), service, region).add_auth(request)
    return dict(request.headers.items())
