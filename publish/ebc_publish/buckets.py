"""Publishing to a bucket and deleting from it, whatever the store."""

import hashlib
import itertools
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

from ebc_core.runtime import log, report
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_publish import sdk, strict_http
from ebc_publish.store import Place, Store

_LONGEST = 7 * 86400  # In both stores.


def publish(place: Place, data: bytes, seconds: int | None) -> str:
    """A URL for `data` that is signed for so many seconds or, for None, an s3:// or gs:// one."""
    if seconds and seconds > _LONGEST:
        raise BadUsage("--expires is over the store's maximum of 7d; or give --expires never")
    store = _open(place)
    # Named by its content, an object never changes under a stub that points to it.
    key = _prefix(place) + hashlib.sha256(data).hexdigest()
    exists = store.is_ours()
    if not exists and place.bucket is not None:
        raise Failure(f"{_not_ours(place)}; create it there, or leave --bucket out")

    def make_url() -> str:
        return store.sign(key, seconds) if seconds else place.uri(key)

    # Credentials that cannot sign should leave nothing behind.
    signed_at, url = time.time(), make_url()
    if not exists and store.create():
        log.info(f"created the private bucket {place.uri()}")
    elif not exists and not store.is_ours():
        raise Failure(
            f"{_not_ours(place)}, and its name is taken; "
            "nothing was uploaded: choose another --name, or give --bucket"
        )
    elif store.is_public():
        raise _public(place)
    elif not exists:
        url = make_url()  # Another run has just created it, maybe in another region.
    if _leaks(store, place):
        raise _public(place)
    store.upload(key, data)
    log.info(f"uploaded {len(data):,} bytes to {place.uri(key)}")
    if seconds:
        end = report.timestamp(signed_at + seconds)
        log.info(f"the URL expires at {end}; boot the machine before then")
    else:
        log.info(f"the machine's own role or service account must be allowed to read {url}")
        if place.endpoint_url:
            variable = "AWS_ENDPOINT_URL" if place.store == "s3" else "STORAGE_EMULATOR_HOST"
            log.warn(f"this URL does not name the store, so the image must set {variable}")
    return url


def delete(place: Place) -> Iterator[str]:
    """Remove what the name published, and give each address once it is gone."""
    store = _open(place)
    if not store.is_ours():
        log.warn(f"{_not_ours(place)}, so nothing was deleted")
        return
    ours = re.compile(re.escape(_prefix(place)) + "[0-9a-f]{64}")
    found = [each for each in store.objects(_prefix(place)) if ours.fullmatch(each.key)]
    found.sort(key=lambda each: each.key)
    for key, versions in itertools.groupby(found, lambda each: each.key):
        for each in versions:
            store.remove(each)
        yield place.uri(key)
    if not found:
        log.info(f"{place.uri()} holds no config of {place.name}")
    if place.bucket is None:
        if store.remove_bucket():
            yield place.uri()
        else:
            log.info(
                f"kept {place.uri()}: it is not empty, or not marked as created by ebc-publish"
            )


def _leaks(store: Store, place: Place) -> bool:
    """Tell whether a stranger can read a harmless object that is named as a config would be.

    A policy may be unreadable, or have conditions that only the store can judge.
    """
    data = f"ebc-publish is testing whether this bucket is private: {uuid.uuid4()}\n".encode()
    key = _prefix(place) + hashlib.sha256(data).hexdigest()
    store.upload(key, data)
    try:
        return store.serves_anyone(key)
    finally:
        with suppress(Failure):  # Publishing needs no right to list or delete.
            for each in store.objects(key):
                store.remove(each)


def _public(place: Place) -> Failure:
    return Failure(
        f"{place.uri()} is public; nothing was uploaded from your files: make it private"
    )


def _open(place: Place) -> Store:
    strict_http.enforce()
    if place.store == "s3":
        with sdk.importing("--store s3", "boto3", extra="s3"):
            from ebc_publish.s3 import S3
        return S3(place)
    with sdk.importing("--store gcs", "google-cloud-storage", extra="gcs"):
        from ebc_publish.gcs import Gcs
    return Gcs(place)


def _prefix(place: Place) -> str:
    return f"early-boot-config/{place.name}/"


def _not_ours(place: Place) -> str:
    return (
        f"{place.uri()} is not a bucket of your {'project' if place.store == 'gcs' else 'account'}"
    )
