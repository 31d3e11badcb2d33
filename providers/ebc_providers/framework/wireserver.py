"""Reporting to Azure's WireServer, without which Azure fails a new VM."""

from html import escape

from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_providers.framework import dhcp, xml_reader

_SERVICE = Service(
    "Azure's WireServer",
    [lambda: dhcp.address_option(245) or "168.63.129.16"],
    headers={"x-ms-version": "2012-11-30", "x-ms-agent-name": "early-boot-config"},
    none=[],
    not_yet=[404, 410],
    causes={403: "only root may ask it"},
)
_IDS = (
    "Incarnation",
    "Container/ContainerId",
    "Container/RoleInstanceList/RoleInstance/InstanceId",
)
_HEALTH = (
    '<?xml version="1.0" encoding="utf-8"?>\n'
    "<Health><GoalStateIncarnation>{}</GoalStateIncarnation>"
    "<Container><ContainerId>{}</ContainerId><RoleInstanceList><Role>"
    "<InstanceId>{}</InstanceId><Health>{}</Health>"
    "</Role></RoleInstanceList></Container></Health>"
)
_READY = "<State>Ready</State>"
_FAILED = (
    "<State>NotReady</State>"
    "<Details><SubStatus>ProvisioningFailed</SubStatus><Description>{}</Description></Details>"
)


def report(failure: str | None) -> None:
    """Report that the VM is ready or, given a description, that provisioning has failed."""
    if not (session := _SERVICE.session()):
        return
    health = _FAILED.format(escape(failure, quote=False)) if failure else _READY
    content_type = {"Content-Type": "text/xml; charset=utf-8"}
    # The goal state may change at any time, so each attempt quotes the current one.
    session.send("POST", "/machine?comp=health", lambda: _body(session, health), content_type)
    if failure:
        log.warn(f"told Azure that provisioning has failed: {failure}")
    else:
        log.info("told Azure that the VM is ready")


def _body(session: Session, health: str) -> bytes:
    source = "Azure's goal state"
    goal = xml_reader.read(session.get("/machine?comp=goalstate") or b"", source, *_IDS)
    if missing := [path for path in _IDS if not goal.text(path)]:
        raise Failure(f"{source} has no {missing[0]}; is this really the WireServer?")
    return _HEALTH.format(*(escape(goal.text(path)) for path in _IDS), health).encode()
