"""Amazon S3, and the stores compatible with it."""

import base64
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import boto3
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from ebc_core.net import resource
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure
from ebc_publish import sdk
from ebc_publish.store import LABEL, REFUSALS, Place, Stored

_CREDENTIALS = "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_WRONG_CREDENTIALS = (
    *("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidClientTokenId"),
    *("ExpiredToken", "InvalidToken", "InvalidTokenId"),
)
_TAG = {"Key": LABEL[0], "Value": LABEL[1]}


class S3:
    def __init__(self, place: Place) -> None:
        self._place = place
        self._bucket = {"Bucket": place.bucket_name}
        self._server = "S3"
        # Many compatible stores lack the newer checksums. A variable suits every boto3 release.
        os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
        with self._trying("find credentials", "sts:AssumeRole"):
            self._session = boto3.Session(region_name=place.region)
            if self._session.get_credentials() is None:
                raise Failure(f"there are no credentials for S3; set {_CREDENTIALS}")
            self._connect(self._session.region_name or "us-east-1")

    def _connect(self, region: str) -> None:
        self._client = self._new_client(region, "s3v4")
        self._server = resource.shown(self._client.meta.endpoint_url)
        if self._server.endswith((".amazonaws.com", ".amazonaws.com.cn")):
            # Or URLs are signed for the global endpoint, which redirects for a new bucket.
            self._client = self._new_client(region, "s3v4", s3={"addressing_style": "virtual"})

    def _new_client(self, region: str, signature: Any, **settings: Any) -> Any:
        config = Config(
            signature_version=signature,
            connect_timeout=sdk.connect_timeout(),
            read_timeout=node.timeout(),
            retries={"mode": "standard"},
            **settings,
        )
        made = self._session.client(
            "s3", region, endpoint_url=self._place.endpoint_url, config=config
        )
        made.meta.events.register("before-sign.s3", _send_body_at_once)
        return made

    def is_ours(self) -> bool:
        with self._trying("list your buckets, to see which are yours", "s3:ListAllMyBuckets"):
            if self._place.bucket_name not in self._bucket_names():
                return False
            try:
                reply = self._client.head_bucket(**self._bucket)
            except exceptions.ClientError as error:
                reply = error.response  # A refusal names the region too.
            # A signature holds for the bucket's own region only.
            region = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
            if region and region != self._client.meta.region_name:
                self._connect(region)
            return True

    def _bucket_names(self) -> Iterator[str]:
        if self._client.can_paginate("list_buckets"):
            pages = self._client.get_paginator("list_buckets").paginate()
        else:  # A boto3 from before this reply had pages.
            pages = [self._client.list_buckets()]
        for page in pages:
            headers = page["ResponseMetadata"]["HTTPHeaders"]
            has_length = "content-length" in headers or "transfer-encoding" in headers
            if not has_length and not page.keys() & {"Buckets", "Owner", "ContinuationToken"}:
                raise ResponseParserError("the reply may have been cut just after its headers")
            yield from (each["Name"] for each in page.get("Buckets", []))

    def is_public(self) -> bool:
        with self._trying("read the bucket's policy"), suppress(exceptions.ClientError):
            # Not GetBucketPolicyStatus: boto3 reads MinIO's "TRUE" as false.
            rules = json.loads(self._client.get_bucket_policy(**self._bucket)["Policy"])[
                "Statement"
            ]
            return any(
                rule.get("Effect") == "Allow"
                and '"*"' in json.dumps(rule.get("Principal"))
                and not rule.get("Condition")
                for rule in (rules if isinstance(rules, list) else [rules])
            )
        return False

    def serves_anyone(self, key: str) -> bool:
        with self._trying("see whether the bucket is public"):
            stranger = self._new_client(self._client.meta.region_name, UNSIGNED)
            try:
                stranger.get_object(**self._bucket, Key=key)["Body"].close()
            except exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] in REFUSALS:
                    return False
                raise
        return True

    def create(self) -> bool:
        region = self._client.meta.region_name
        located = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        with self._trying(f"create {self._place.uri()}", "s3:CreateBucket"):
            try:
                self._client.create_bucket(
                    **self._bucket, **({} if region == "us-east-1" else located)
                )
            except exceptions.ClientError as error:
                if _code(error) in ("BucketAlreadyExists", "BucketAlreadyOwnedByYou"):
                    return False
                raise
            try:
                self._client.put_bucket_tagging(**self._bucket, Tagging={"TagSet": [_TAG]})
            except exceptions.ClientError as error:
                log.warn(f"cannot tag the bucket ({_code(error)}), so --delete will only empty it")
        return True

    def upload(self, key: str, data: bytes) -> None:
        digest = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        with self._trying(f"upload to {self._place.uri()}", "s3:PutObject"):
            self._client.put_object(**self._bucket, Key=key, Body=data, ContentMD5=digest)
        # The URL has the rights of its signer, so this is the machine's failure, found early.
        with self._trying("read the config back, as its URL must", "s3:GetObject"):
            kept = self._client.get_object(**self._bucket, Key=key)["Body"].read(len(data) + 1)
        if kept != data:
            raise Failure(f"{self._server} did not keep the config; does it answer as S3 does?")

    def sign(self, key: str, seconds: int) -> str:
        with self._trying("sign the URL"):
            url: str = self._client.generate_presigned_url(
                "get_object", self._bucket | {"Key": key}, seconds
            )
        if "X-Amz-Security-Token=" in url:
            log.warn("these credentials are temporary: the URL stops working when they do")
        return url

    def objects(self, prefix: str) -> list[Stored]:
        def listed(operation: str, *kinds: str) -> list[Stored]:
            pages = self._client.get_paginator(operation).paginate(**self._bucket, Prefix=prefix)
            entries = (each for page in pages for kind in kinds for each in page.get(kind, ()))
            return [Stored(each["Key"], each.get("VersionId")) for each in entries]

        with self._trying(f"list {self._place.uri()}", "s3:ListBucketVersions"):
            try:
                return listed("list_object_versions", "Versions", "DeleteMarkers")
            except exceptions.ClientError as error:
                if _code(error) != "NotImplemented":
                    raise
            return listed("list_objects_v2", "Contents")

    def remove(self, stored: Stored) -> None:
        version = {"VersionId": stored.version} if stored.version else {}
        permissions = "s3:DeleteObject and s3:DeleteObjectVersion"
        with self._trying(f"delete {self._place.uri(stored.key)}", permissions):
            self._client.delete_object(**self._bucket, Key=stored.key, **version)

    def remove_bucket(self) -> bool:
        with self._trying(f"delete {self._place.uri()}", "s3:GetBucketTagging and s3:DeleteBucket"):
            try:
                if _TAG in self._client.get_bucket_tagging(**self._bucket)["TagSet"]:
                    self._client.delete_bucket(**self._bucket)
                    return True
            except exceptions.ClientError as error:
                if _code(error) not in ("NoSuchTagSet", "NotImplemented", "BucketNotEmpty"):
                    raise
        return False

    @contextmanager
    def _trying(self, action: str, permission: str = "the permission") -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            code = _code(error)
            if code in _WRONG_CREDENTIALS:
                raise Failure(
                    f"{self._server} does not accept the credentials ({code}); check {_CREDENTIALS}"
                ) from None
            if code == "AccessDenied":
                raise Failure(f"these credentials may not {action}; grant {permission}") from None
            message = sdk.quoted(error.response.get("Error", {}).get("Message"))
            raise Failure(f"cannot {action}: {self._server} answers {code} ({message})") from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise sdk.unreachable(self._server, error, "name its CA in AWS_CA_BUNDLE") from None
        except (ResponseParserError, KeyError):
            raise Failure(f"cannot {action}: {self._server} does not answer as S3 does") from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise Failure(f"cannot {action}: {sdk.quoted(error)}") from None


def _send_body_at_once(request: Any, **_: Any) -> None:
    """Remove the header `Expect` from a request.

    botocore reads the reply to `Expect: 100-continue` by itself, and with no deadline.
    """
    del request.headers["Expect"]


def _code(error: Any) -> str:
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return sdk.quoted(error.response.get("Error", {}).get("Code") or status)
