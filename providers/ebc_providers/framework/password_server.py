"""The password server of CloudStack and Exoscale. It offers a password until told that it is saved.

The facts only read it. The check-in says that it is saved, once the account has it.
"""

from ebc_core import state
from ebc_core.net.metadata import Service
from ebc_core.runtime import log, node, tools
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import instance
from ebc_providers.framework import cloud, earlier, facts
from ebc_providers.framework.results import Found

PORT = 8080
_SAVED = "saved_password"
_SECONDS = 10  # The metadata has come from the same host, so a longer silence is a firewall.
_KEPT = ("password-hash", "password-login", "keep-password")


def added(found: Found, server: Service, path: str) -> Found:
    """Return the facts with the server's password. Its silence must not cost the SSH keys."""
    password = None
    try:
        password = _ask(server, path, "send_my_password")
    except Failure as failure:
        say = log.advise if "ssh-keys" in found.settings["platform"] else log.warn
        say(f"the platform's password is not set: {failure}")
    return with_password(found, password)


def with_password(found: Found, offered: bytes | None) -> Found:
    """Return the facts with this password or, if none is offered any more, the earlier one."""
    platform = found.settings["platform"]
    id = platform.get("instance-id", "")
    before = earlier.facts(platform["name"], on_any_machine=True).get("platform", {})
    login: Table = {}
    if hashed := _hashed(offered, id):
        login = {"password-hash": hashed, "password-login": True}
    elif before.get("instance-id") == id:
        login = {name: before[name] for name in _KEPT if name in before}
    elif (known := instance.known()) and id in known.ids.values():
        login = {"keep-password": True}  # After `reset` or cloud-init, only /etc/shadow has it.
    return found._replace(settings=found.settings | {"platform": platform | login})


def check_in(service: Service, folder: str, server: Service, path: str) -> None:
    """Set a password that has been reset, and tell the server that it is saved."""
    settings = (state.exists(state.APPLIED) and state.read_settings()) or {}
    if not lookup(settings, "provision", "default-user", "enabled"):
        log.info("the password is left on the server: no default user has been set up")
        return
    if node.takes_only_signed():
        log.info("the password is left on the server: the image takes only what is signed")
        return
    if not (session := service.session()):
        return
    id = cloud.item(session, f"{folder}/instance-id")
    if id != lookup(settings, "platform", "instance-id"):
        log.info("the password is left on the server: the settings are another instance's")
        return
    try:
        hashed = _hashed(_ask(server, path, "send_my_password"), id)
    except Failure as failure:
        log.advise(f"cannot tell whether the password has been reset: {failure}")
        return
    if not hashed:
        return
    if hashed != lookup(settings, "platform", "password-hash"):
        tools.run("ebc-apply", "--root", node.root(), "--reset-password", stdin=hashed)
        log.info("the default user has the platform's new password")
    _ask(server, path, _SAVED)
    log.info(f"told {server.name} that the password is saved")


def _ask(server: Service, path: str, request: str) -> bytes | None:
    session = server.session(min(_SECONDS, node.timeout() / 3))
    return session.get(path, {"DomU_Request": request}) if session else None


def _hashed(offered: bytes | None, instance_id: str) -> str | None:
    password = facts.text(offered)
    if not password or password in (_SAVED, "bad_request"):
        return None
    from ebc_providers.framework import passwords  # Slow to load, and most boots have none.

    return passwords.hashed(password, instance_id)
