"""Google Cloud Storage."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import google.auth
import requests
from google.api_core import exceptions
from google.auth import exceptions as auth_exceptions
from google.auth import iam
from google.auth.credentials import Signing
from google.auth.transport.requests import Request
from google.cloud.storage import Client
from google.cloud.storage.retry import DEFAULT_RETRY
from google.oauth2 import service_account
from google.resumable_media import DataCorruption

from ebc_core.runtime import node
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_publish import sdk
from ebc_publish.store import LABEL, REFUSALS, Place, Stored

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_LOGIN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
_TRUST = "name its CA in REQUESTS_CA_BUNDLE"
_LONGEST_KEYLESS = 12 * 3600  # After that, Google may have retired the key that IAM signed with.
_EXPECTED = (
    *(exceptions.GoogleAPICallError, auth_exceptions.GoogleAuthError),
    *(DataCorruption, OSError, ValueError),
)


class Gcs:
    def __init__(self, place: Place) -> None:
        self._place = place
        self._endpoint = place.endpoint_url and place.endpoint_url.rstrip("/")
        self._server = self._endpoint or "Google Cloud Storage"
        self._limits = {
            "timeout": (sdk.connect_timeout(), node.timeout()),
            "retry": DEFAULT_RETRY.with_deadline(sdk.connect_timeout()),
        }
        self._credentials, project = _log_in()
        if not (project := place.project or project):
            raise BadUsage("the credentials name no project; give --project")
        options = {"api_endpoint": self._endpoint} if self._endpoint else None
        with self._trying("use the credentials"):
            self._client = Client(project, self._credentials, client_options=options)
        self._bucket = self._client.bucket(place.bucket_name)

    def is_ours(self) -> bool:
        action = f"list the buckets of the project {self._client.project}, to see which are yours"
        with self._trying(action, "storage.buckets.list"):
            for each in self._client.list_buckets(prefix=self._bucket.name, **self._limits):
                if each.name == self._bucket.name:
                    self._bucket = each
                    return True
        return False

    def is_public(self) -> bool:
        if self._bucket.iam_configuration.public_access_prevention == "enforced":
            return False
        with self._trying("read the bucket's policy"), suppress(exceptions.ClientError):
            policy = self._bucket.get_iam_policy(requested_policy_version=3, **self._limits)
            members = {member for binding in policy.bindings for member in binding["members"]}
            return bool(members & {"allUsers", "allAuthenticatedUsers"})
        return False

    def serves_anyone(self, key: str) -> bool:
        url = f"{self._endpoint or 'https://storage.googleapis.com'}/{self._bucket.name}/{key}"
        with self._trying("see whether the bucket is public"):
            reply = requests.get(url, timeout=self._limits["timeout"])
            if not reply.ok and reply.status_code not in REFUSALS:
                raise exceptions.from_http_response(reply)
        return bool(reply.ok)

    def create(self) -> bool:
        self._bucket.labels = dict([LABEL])
        self._bucket.iam_configuration.uniform_bucket_level_access_enabled = True
        self._bucket.iam_configuration.public_access_prevention = "enforced"
        action = f"create {self._place.uri()}"
        with self._trying(action, "storage.buckets.create"), suppress(exceptions.Conflict):
            self._client.create_bucket(self._bucket, location=self._place.region, **self._limits)
            return True
        return False

    def upload(self, key: str, data: bytes) -> None:
        permissions = "storage.objects.create and storage.objects.delete"
        blob = self._bucket.blob(key)
        with self._trying(f"upload to {self._place.uri()}", permissions):
            blob.upload_from_string(
                data, "application/octet-stream", checksum="md5", **self._limits
            )
        if blob.size != len(data):
            raise Failure(f"{self._server} did not keep the config; does it answer as GCS does?")

    def sign(self, key: str, seconds: int) -> str:
        has_key = isinstance(self._credentials, service_account.Credentials)
        if seconds > _LONGEST_KEYLESS and (self._place.sign_as or not has_key):
            raise BadUsage("--expires is over 12h, the maximum without a service account's key")
        signer = self._signer()
        endpoint = {"api_access_endpoint": self._endpoint} if self._endpoint else {}
        try:
            url: str = self._bucket.blob(key).generate_signed_url(
                datetime.timedelta(seconds=seconds), version="v4", credentials=signer, **endpoint
            )
        except (auth_exceptions.GoogleAuthError, OSError) as error:
            if isinstance(error, OSError) or error.__cause__:
                raise sdk.unreachable("Google's IAM service", error, _TRUST) from None
            raise Failure(
                f"IAM refuses to sign as {signer.signer_email}; grant iam.serviceAccounts.signBlob "
                "on that account, and enable the IAM Service Account Credentials API"
            ) from None
        return url

    def _signer(self) -> Any:
        """Credentials that sign with their own key, or that have IAM sign."""
        own, account = self._credentials, self._place.sign_as
        if isinstance(own, Signing) and not account:
            return own
        if not (account := account or getattr(own, "service_account_email", None)):
            raise BadUsage(
                "a user's credentials cannot sign a URL; "
                "give --sign-as a service account that may read the bucket"
            )
        return service_account.Credentials(iam.Signer(Request(), own, account), account, None)

    def objects(self, prefix: str) -> list[Stored]:
        with self._trying(f"list {self._place.uri()}", "storage.objects.list"):
            blobs = self._bucket.list_blobs(prefix=prefix, versions=True, **self._limits)
            return [Stored(blob.name, str(blob.generation)) for blob in blobs]

    def remove(self, stored: Stored) -> None:
        action = f"delete {self._place.uri(stored.key)}"
        with self._trying(action, "storage.objects.delete"), suppress(exceptions.NotFound):
            self._bucket.delete_blob(stored.key, generation=stored.version, **self._limits)

    def remove_bucket(self) -> bool:
        if LABEL in self._bucket.labels.items():
            action = f"delete {self._place.uri()}"
            with self._trying(action, "storage.buckets.delete"), suppress(exceptions.Conflict):
                self._bucket.delete(**self._limits)
                return True
        return False

    @contextmanager
    def _trying(self, action: str, permission: str = "the permission") -> Iterator[None]:
        try:
            yield
        except exceptions.RetryError as error:
            raise self._failure(error.cause, action, permission) from None
        except _EXPECTED as error:
            raise self._failure(error, action, permission) from None

    def _failure(self, error: Any, action: str, permission: str) -> Failure:
        if isinstance(error, exceptions.Unauthorized | auth_exceptions.RefreshError):
            return Failure(f"{self._server} does not accept the credentials; {_LOGIN}")
        if isinstance(error, exceptions.GoogleAPICallError):
            answer = f"{self._server} answers HTTP {int(error.code or 0)}{_explanation(error)}"
            fix = f"; this needs {permission}" if error.code == 403 else ""
            return Failure(f"cannot {action}: {answer}{fix}")
        if isinstance(error, requests.JSONDecodeError):
            return Failure(f"cannot {action}: {self._server} does not answer as GCS does")
        if isinstance(error, auth_exceptions.TransportError | OSError):
            return sdk.unreachable(self._server, error, _TRUST)
        return Failure(f"cannot {action}: {sdk.quoted(error)}")


def _log_in() -> tuple[Any, str | None]:
    """The application's default credentials, and their project."""
    try:
        credentials, project = google.auth.default(_SCOPES)
        credentials.refresh(Request())  # Only now do an instance's credentials know their account.
    except auth_exceptions.TransportError as error:
        raise sdk.unreachable("Google's token service", error, _TRUST) from None
    except (auth_exceptions.DefaultCredentialsError, ValueError):
        raise Failure(f"there are no usable credentials for Google Cloud; {_LOGIN}") from None
    except auth_exceptions.GoogleAuthError:
        raise Failure(f"Google does not accept the credentials; {_LOGIN}") from None
    return credentials, project


def _explanation(error: Any) -> str:
    """The server's own sentence. The library's has the whole URL in it."""
    try:
        return f" ({sdk.quoted(error.response.json()['error']['message'])})"
    except (AttributeError, ValueError, LookupError, TypeError):
        return ""
