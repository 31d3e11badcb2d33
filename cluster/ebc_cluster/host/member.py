"""This node as a member of its cluster: its settings, with the defaults worked out."""

import os
import socket
import tomllib
from functools import cached_property

from ebc_cluster.host import address, tokens
from ebc_core import state
from ebc_core.runtime import limits, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import convert
from ebc_core.schema.host import Hostname
from ebc_core.sections.cluster import SHORTEST_TOKEN, Cluster, Datastore, service_ip, source_of
from ebc_core.sections.profile import Profile
from ebc_core.settings.tree import lookup
from ebc_core.state import instance

API_PORT = 6443
_PROFILES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "profiles")


def load() -> "Member | None":
    if state.exists(state.CLUSTER_CLONED):
        raise Failure(instance.why_the_cluster_is_down())
    settings = state.delivered_settings()
    if (table := lookup(settings, "cluster")) is None:
        return None
    try:
        cluster = convert(table, Cluster, ("settings", "cluster"))
    except Failure as failure:  # The gather has validated what it wrote.
        raise state.damaged(state.SETTINGS, str(failure)) from None
    return Member(cluster, lookup(settings, "network", "hostname"))


def load_or_idle() -> "Member | None":
    """Return the member, or log that a node without a cluster has nothing to do."""
    if (member := load()) is None:
        log.info(f"nothing to do: no settings.cluster in {node.path(state.SETTINGS)}")
    return member


def load_active() -> "Member | None":
    """Like `load_or_idle`, and also None on a server that has left its cluster."""
    if (member := load_or_idle()) and state.exists(state.CLUSTER_LEFT):
        log.info(f"nothing to do: {_has_left()}")
        return None
    return member


def refuse_if_left() -> None:
    if state.exists(state.CLUSTER_LEFT):
        raise Failure(_has_left())


def _has_left() -> str:
    marker = node.path(state.CLUSTER_LEFT)
    return f"this server has left its cluster; remove {marker} to let it join again"


def load_server() -> "Member":
    member = load()
    if member is None:
        raise Failure(f"there is no settings.cluster in {node.path(state.SETTINGS)}")
    if not member.is_server:
        raise Failure("this node is a worker, with no token and no CAs; run this on a server")
    return member


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_host_port(text: str, default_port: int = API_PORT) -> tuple[str, int]:
    text = text.removeprefix("https://").removesuffix("/")
    host, colon, port = text.rpartition(":")
    if not colon or text.endswith("]"):
        return text.strip("[]"), default_port
    return host.strip("[]"), int(port)


class Member:
    def __init__(self, settings: Cluster, hostname: str | None) -> None:
        self.settings = settings
        self.is_server = settings.role == "server"
        self.read_only = False
        self._hostname = hostname

    def fresh(self) -> "Member":
        """A copy that looks up its address, name and token again."""
        return Member(self.settings, self._hostname)

    def with_token(self, token: str) -> "Member":
        other = self.fresh()
        other.token, other.read_only = token, self.read_only
        return other

    @cached_property
    def profile(self) -> Profile:
        if not isinstance(name := self.settings.profile, str):
            return name
        with open(f"{_PROFILES}/{name}.toml", "rb") as file:
            return convert(tomllib.load(file), Profile, (name,))

    @cached_property
    def token(self) -> str:
        if self.settings.token_file:
            return tokens.read(node.path(self.settings.token_file))
        return tokens.normalised(self.token_as_given)

    @cached_property
    def token_as_given(self) -> str:
        """Return `cluster.token`, read from its source if it has one."""
        text = self._text("token")
        if source_of(self.settings.token) and (
            len(text) < SHORTEST_TOKEN or not text.isprintable()
        ):
            raise Failure(
                f"{self.token_place} must hold one line of {SHORTEST_TOKEN} characters or more; "
                "see `ebc-cluster token`"
            )
        return text

    @property
    def token_place(self) -> str:
        wanted = source_of(self.settings.token)
        if wanted and not wanted.is_secret():  # Such a URL may hold a password.
            return "the source of cluster.token"
        return wanted.source if wanted else self.settings.token_file or "cluster.token"

    @cached_property
    def datastore_url(self) -> str:
        if not source_of(self.settings.datastore):
            return self._text("datastore")
        return str(convert(self._text("datastore"), Datastore, ("the secret of datastore",)))

    def _text(self, key: str) -> str:
        if not (wanted := source_of(given := getattr(self.settings, key))):
            return str(given or "").strip()
        from ebc_cluster.host import referenced  # The HTTP client is slow to load.

        return referenced.read(key, wanted)

    def path(self, name: str) -> str:
        """Where on the node a file of the profile is."""
        return os.path.join(self.settings.pki_dir or self.profile.pki_dir, name)

    @cached_property
    def node_ip(self) -> str:
        return self.settings.node_ip or address.wait(remember=not self.read_only)

    @property
    def last_address(self) -> str | None:
        """The address without waiting for one."""
        return self.settings.node_ip or address.remembered()

    @cached_property
    def name(self) -> str:
        """Among the cluster's servers. Unlike `node_name`, it need not be fit for a certificate."""
        stored = None if node.is_live() else limits.read_node_file("/etc/hostname")
        name = self.settings.node_name or self._hostname
        name = name or (stored or b"").decode(errors="replace").strip() or socket.gethostname()
        return name.lower()

    @cached_property
    def node_name(self) -> str:
        try:
            return str(convert(self.name, Hostname, ("the hostname",)))
        except Failure:
            raise Failure("the hostname is not a DNS name; set cluster.node-name") from None

    @property
    def endpoint(self) -> tuple[str, int]:
        given = self.settings.endpoint
        return split_host_port(given) if given else (self.node_ip, API_PORT)

    def value(self, placeholder: str) -> str:
        """A placeholder's value. It is worked out on demand, since an address may take a wait."""
        return {
            "node-name": lambda: self.node_name,
            "node-ip": lambda: self.node_ip,
            "endpoint": lambda: host_port(*self.endpoint),
            "endpoint-host": lambda: self.endpoint[0],
            "local-endpoint": lambda: host_port(self.node_ip, API_PORT),
            "service-ip": lambda: service_ip(self.settings.service_cidr),
            "cluster-domain": lambda: self.settings.cluster_domain,
            "join-token": lambda: tokens.join_token(self.token),
        }[placeholder]()

    def fill(self, text: str, placeholders: tuple[str, ...]) -> str:
        """Replace these placeholders in one pass. Any other braces stay as they are."""
        first, *rest = text.split("{")
        for piece in rest:
            name, brace, after = piece.partition("}")
            first += self.value(name) + after if brace and name in placeholders else f"{{{piece}"
        return first
