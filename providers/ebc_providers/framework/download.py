"""Fetching what a machine was told to read at a URL. As for a metadata service, no proxy counts."""

from ebc_core.net import resource
from ebc_core.net.client import Client
from ebc_core.net.options import FetchOptions, Resource
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.userdata.references import ACCEPT


def read(url: str, deadline: Deadline) -> bytes:
    wanted = Resource(url)
    if resource.is_inline(url):
        return resource.inline(wanted, Budget())
    return Client(FetchOptions(no_proxy=["*"]), ACCEPT).read(wanted, Budget(), deadline)
