"""Fetching what a machine was told to read at a URL. As for a metadata service, no proxy counts."""

from ebc_core.net import resource
from ebc_core.net.client import Client
from ebc_core.net.options import FetchOptions, Resource, is_secret
from ebc_core.runtime import node
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.references import ACCEPT


def read(url: str, deadline: Deadline) -> bytes:
    wanted = Resource(url)
    if resource.is_inline(url):
        return resource.inline(wanted, Budget())
    if is_secret(url) and node.takes_only_signed():  # It could send our token to any server.
        raise Failure("only signed user data may refer to a secret; sign an #include of it")
    client = Client(FetchOptions(no_proxy=["*"]), ACCEPT, caller_verifies=True)
    return client.read(wanted, Budget(), deadline)
