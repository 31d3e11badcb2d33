"""TLS to a datastore, from the datastore-…file settings."""

import ssl

from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.sections.cluster import Cluster


def context(settings: Cluster) -> ssl.SSLContext:
    made, key = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "datastore-cafile"
    try:
        if settings.datastore_cafile:
            made.load_verify_locations(node.path(settings.datastore_cafile))
        else:
            made.load_default_certs()
        if settings.datastore_certfile:
            key = "datastore-certfile or its key"
            private = settings.datastore_keyfile and node.path(settings.datastore_keyfile)
            made.load_cert_chain(node.path(settings.datastore_certfile), private, password="")
    except OSError as error:
        raise Failure(f"cluster.{key} cannot be used: {describe_error(error)}") from None
    return made
