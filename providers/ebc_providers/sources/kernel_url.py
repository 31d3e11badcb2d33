"""A URL on the kernel command line, as for a machine that boots from the network."""

from ebc_core.net import resource
from ebc_core.runtime import cloud_init, log, node, offline
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_providers.framework import download
from ebc_providers.framework.results import Found, from_documents

# Lowest priority first. Not cloud-init's older `url`, which installers use for other things.
_KEYS = ("cloud-config-url", "ignition.config.url", "early-boot-config.url")


def user_data() -> Found | None:
    """Read user data from a URL on the kernel command line.

    The arguments are cloud-config-url=, ignition.config.url= and early-boot-config.url=, merged in
    that order.
    """
    pairs = (word.partition("=") for word in node.kernel_arguments())
    given = {key: url for key, _, url in pairs if key in _KEYS and url}
    if "cloud-config-url" in given and cloud_init.is_enabled():
        log.info("cloud-init is enabled, so cloud-config-url is left to it")
        del given["cloud-config-url"]
    documents = {}
    deadline = Deadline()
    for url, key in {given[key]: key for key in _KEYS if key in given}.items():
        if not resource.is_inline(url) and offline.skips(key):
            continue
        try:
            documents[f"{resource.shown(url)} ({key})"] = download.read(url, deadline)
        except Failure as failure:
            raise Failure(f"the kernel argument {key}: {failure}") from None
    return from_documents(documents, "the kernel command line")
