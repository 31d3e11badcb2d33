"""Getting the user data that a reference points to."""

from ebc_core.net import resource
from ebc_core.net.options import Resource
from ebc_core.runtime import log, offline
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.pieces import Context, Piece, Reference

# Some servers, such as OpenShift's, choose the Ignition spec from this header.
ACCEPT = "application/vnd.coreos.ignition+json;version=3.6.0, */*;q=0.1"
_SECONDS_TO_SALVAGE = 5
_LARGEST_KEPT = 1 << 16


def follow(reference: Reference, context: Context) -> list[Piece]:
    """The piece at the URL, or nothing if the network may not be used."""
    parent, wanted = reference
    try:
        resource.check(wanted)
        wanted = _with_facts(wanted, context)
        name = resource.shown(wanted.source)
        parent.check_reference(wanted.source, name)
        if resource.is_plain_http(wanted.source) and not (wanted.hash or context.origin.on_node):
            log.advise(
                f"{parent.name}: {name} comes over plain http with no hash, so anyone on the "
                "network can replace it; use https"
            )
        if resource.is_inline(wanted.source):
            data = resource.inline(wanted, context.budget)
        elif offline.skips(name):
            return []
        elif context.origin.uses_examples and resource.needs_the_machine(wanted.source):
            log.warn(f"{name} is not checked: only the machine itself can read it")
            return []
        elif context.may_fetch:
            data = _download(wanted, context)
            log.info(f"read {len(data)} bytes from {name}")
        else:
            log.warn(f"{name} is not checked: only `early-boot-config check --fetch` follows it")
            return []
    except Failure as failure:
        raise Failure(f"{parent.name} refers to another config: {failure}") from None
    is_pinned = bool(wanted.hash) or resource.is_inline(wanted.source)
    piece = parent.referenced(wanted.source, name, data)
    return [piece._replace(is_trusted=parent.is_trusted and is_pinned)]


def _with_facts(wanted: Resource, context: Context) -> Resource:
    if not resource.unfilled_fact(wanted.source):
        return wanted
    from ebc_core.settings import platform, source_facts  # Most URLs hold no fact.

    platform.check_template(wanted.source)
    if context.origin.signers:
        from ebc_core.userdata import unverified

        if unverified.has_fact_in_options(wanted.source):
            raise Failure(f"{resource.shown(wanted.source)} {unverified.CHOSEN_BY_A_FACT}")
    if offline.is_on():  # The facts may be on the network.
        return wanted
    facts = platform.read(context.origin.facts().platform)
    url = source_facts.in_url(wanted.source, facts)
    if (fact := resource.unfilled_fact(url)) and not (facts.values or context.origin.uses_examples):
        raise Failure(f"{fact} is not known yet; only a platform's own user data has its facts")
    return wanted._replace(source=url)


def _download(wanted: Resource, context: Context) -> bytes:
    from ebc_core.net.client import Client  # It loads ssl, which data URLs do not need.

    answers, key = context.origin.answers, repr(wanted)
    if context.origin.salvage and key in answers:  # A URL may answer only once, or only slowly.
        if (data := answers[key]) is None:
            raise Failure("it has failed before")
        context.budget.charge(len(data), "")
        return data
    answers[key] = None
    deadline = Deadline(_SECONDS_TO_SALVAGE) if context.origin.salvage else context.deadline
    options = context.fetch_options
    cas = [c if isinstance(c, str) else _with_facts(c, context) for c in options.ca_certificates]
    client = Client(options._replace(ca_certificates=cas), ACCEPT, caller_verifies=True)
    data = client.read(wanted, context.budget, deadline)
    answers[key] = data
    if len(data) > _LARGEST_KEPT:
        del answers[key]
    return data
