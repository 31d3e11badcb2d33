"""Turning an s3:// or gs:// URL, or an ARN, into a request with this machine's credentials."""

import re
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote

from ebc_core.net import machine_identity
from ebc_core.net.machine_identity import AwsIdentity, AwsKeys
from ebc_core.net.resource import endpoint, split_bucket_url
from ebc_core.runtime.errors import Failure, missing_library

# Both clouds hand out credentials that last for five more minutes at least.
_SECONDS_TO_REUSE = 120
_REGION = r"[a-z0-9-]{1,40}"


class Request(NamedTuple):
    url: str
    credentials: Mapping[str, str] = {}  # As headers.
    region: str | None = None  # The S3 region that it is meant for.


class Buckets:
    """Remembers the credentials, and each S3 bucket's region, for a run's downloads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked_at: dict[str, float] = {}
        self._aws = AwsIdentity()
        self._google_token: str | None = None
        self._regions: dict[str, str] = {}

    def request(self, source: str) -> Request:
        """Return the request for an object. Without credentials, it is anonymous."""
        scheme, bucket, path, query, _ = split_bucket_url(source)
        key = quote(unquote(path)) + (f"?{query}" if query else "")
        self._refresh(scheme)
        if scheme == "gs":
            base = endpoint("STORAGE_EMULATOR_HOST") or "https://storage.googleapis.com"
            bearer = {"Authorization": f"Bearer {self._google_token}"} if self._google_token else {}
            return Request(f"{base}/{bucket}{key}", bearer)
        region = self._region(bucket)
        url = _s3_bucket_url(bucket, region) + key
        keys = self._aws.keys
        return Request(url, _signature(url, keys, region) if keys else {}, region)

    def learn_region(self, source: str, tried: str | None, named: str | None) -> bool:
        """Whether a refusal has named another region, which the next request will then use."""
        if not tried or not named or named == tried or not re.fullmatch(_REGION, named):
            return False
        self._regions[split_bucket_url(source).netloc] = named
        return True

    def advice(self, source: str) -> str:
        """What to do when the store refuses."""
        if split_bucket_url(source).scheme == "gs":
            if self._google_token:
                return "grant the instance's service account storage.objects.get, and the scope"
            return "this machine has no service account, so it can read only public objects"
        if self._aws.keys:
            return "grant the instance's role s3:GetObject"
        return "this machine has no role or AWS_ACCESS_KEY_ID, so it can read only public objects"

    def _region(self, bucket: str) -> str:
        of_access_point = bucket.rpartition(":")[2] if ":" in bucket else None
        region = of_access_point or self._regions.get(bucket) or self._aws.region or "us-east-1"
        if not re.fullmatch(_REGION, region):
            raise Failure("the region is not a region's name; check AWS_REGION")
        return region

    def _refresh(self, scheme: str) -> None:
        with self._lock:
            asked_at = self._asked_at.get(scheme)
            if asked_at is None or time.monotonic() - asked_at > _SECONDS_TO_REUSE:
                if scheme == "gs":
                    self._google_token = machine_identity.google_token()
                else:
                    self._aws = machine_identity.aws()
                self._asked_at[scheme] = time.monotonic()


def _s3_bucket_url(bucket: str, region: str) -> str:
    base = endpoint("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    domain = f"{region}.amazonaws.com" + (".cn" if region.startswith("cn-") else "")
    if ":" in bucket:
        name, account, _ = bucket.split(":")
        return (base or f"https://s3-accesspoint.{domain}").replace("//", f"//{name}-{account}.", 1)
    if base:
        return f"{base}/{bucket}"
    host = f"s3.{domain}"
    # Amazon's certificate covers one label, so any other name goes into the path.
    is_label = re.fullmatch(r"[a-z0-9-]+", bucket)
    return f"https://{bucket}.{host}" if is_label else f"https://{host}/{bucket}"


def _signature(url: str, keys: AwsKeys, region: str) -> dict[str, str]:
    try:  # A weak dependency, and slow to load.
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials
    except ImportError:
        raise missing_library("an s3:// URL", "botocore", "s3") from None
    request = AWSRequest("GET", url)
    S3SigV4Auth(Credentials(*keys), "s3", region).add_auth(request)
    return dict(request.headers.items())
