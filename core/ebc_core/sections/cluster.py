"""`settings.cluster`: what ebc-cluster keeps in step, and how a node joins."""

import ipaddress
import itertools
import re
from typing import Annotated, Literal

from msgspec import Meta

from ebc_core import state
from ebc_core.net.options import SECRET_STORES, is_secret
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import AbsolutePath, Closed, matching
from ebc_core.schema.host import Hostname
from ebc_core.sections.fetch import Resource, check_resource
from ebc_core.sections.profile import Profile
from ebc_core.settings.tree import clean_path

SHORTEST_TOKEN = 16
COMMAND_PLACEHOLDERS = ("endpoint", "node-ip", "node-name", "ca-hash", "join-token")
REMOVE_PLACEHOLDERS = ("removed-name", "removed-address")
CONFIG_FILE = "{config-file}"
_CONFIG_PLACEHOLDERS = (*COMMAND_PLACEHOLDERS, "service-cidr", "cluster-domain", "extra-sans")
_HOST = r"(?:[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\])"
_PORT = r"(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"

Command = Annotated[
    list[Annotated[str, matching(r"[^\x00]*", "text without NUL")]],
    Meta(min_length=1, description='a program and its arguments, such as ["kubeadm", "init"]'),
]
Endpoint = Annotated[
    str, matching(rf"(?:https://)?{_HOST}(?::{_PORT})?/?", "HOST:PORT, with IPv6 in brackets")
]
Listen = Annotated[str, matching(rf"{_HOST}?:{_PORT}", "ADDRESS:PORT, with IPv6 in brackets")]
San = Annotated[str, matching(r"(?:\*\.)?[A-Za-z0-9_:.-]{1,253}", "one DNS name or IP address")]
Datastore = Annotated[
    str,
    matching(
        r"\s*(?:sqlite:///|postgres(?:ql)?://|mysql://|https?://|(?=\S*@(?:tcp|unix)\()"
        rf"|(?:{'|'.join(SECRET_STORES)}):)[^\x00]+",
        "a URL: sqlite:///PATH, postgres://…, mysql://…, or http(s)://… for etcd",
    ),
]
Seconds = Annotated[float, Meta(gt=0, le=1e6, description="seconds, above 0 and up to 1000000")]


def _check_spelling(key: str, text: str, placeholders: tuple[str, ...]) -> None:
    """Refuse a misspelt placeholder, which would be left unfilled.

    Other braces are the text's own.
    """
    for word in re.findall(r"(?<!\$)\{([A-Za-z_-]+)\}", text):
        for known in placeholders:
            if word != known and re.sub("[_-]", "", word.lower()) == known.replace("-", ""):
                raise ValueError(f"{key} has a misspelt placeholder; write {{{known}}}")


def _check_command(key: str, command: list[str] | None) -> None:
    for argument in command or ():
        _check_spelling(key, argument, (*COMMAND_PLACEHOLDERS, *REMOVE_PLACEHOLDERS, "config-file"))
    if command and len(command) == 1 and re.match(r"[^/\s]+\s", command[0].strip()):
        raise ValueError(f"{key} is not given to a shell; make each argument an item of the list")


class Bootstrap(Closed, frozen=True):
    init: Literal["auto", "operator", "never"] = "auto"
    """Who starts the cluster. With auto the servers elect one, with operator it waits to be told,
    and with never this server only joins."""
    listen: Listen | None = None
    """ADDRESS:PORT on which to wait for the operator. The default is [::]:9000."""
    config: Annotated[str, Meta(min_length=1, description="the text of a file")] | None = None
    """Text for the file that a command names as {config-file}, with its placeholders filled in."""
    init_command: Command | None = None
    """The program and arguments that start a new cluster."""
    after_init_command: Command | None = None
    """Runs on the server that did the init, until it succeeds: the place to install a CNI."""
    join_command: Command | None = None
    """The program and arguments that join this node to the cluster."""
    cleanup_command: Command | None = None
    """Runs between the tries of a join, before a wipe, and in `leave`. With kubeadm, the default is
    its reset."""
    join_token_ttl: Seconds | None = None
    """Seconds that {join-token} works for. Each server renews it just before it joins."""
    on_failure: Literal["wipe-and-reboot", "stay"] | None = None
    """What follows a failed bootstrap. The default is to wipe only if `state` is set."""
    reboot_command: Command | None = None
    """Reboots after a failure. The default is systemctl reboot."""
    reboot_delay: Annotated[float, Meta(ge=0, le=1e6, description="seconds, from 0")] = 60
    """Seconds to wait before that reboot."""
    claim_timeout: Seconds = 60
    """Seconds that a dead server's claim to the init lasts."""

    def __post_init__(self) -> None:
        if self.listen and self.init != "operator":
            raise ValueError('listen goes only with init = "operator"')
        arguments: list[str] = []
        for name in ("init", "after-init", "join", "cleanup", "reboot"):
            command = getattr(self, f"{name.replace('-', '_')}_command")
            _check_command(f"{name}-command", command)
            arguments += command or ()
        _check_spelling("config", self.config or "", _CONFIG_PLACEHOLDERS)
        is_used = any(CONFIG_FILE in each.replace(f"${CONFIG_FILE}", "") for each in arguments)
        if is_used and self.config is None:
            raise ValueError(f"a command has {CONFIG_FILE}, but config is not set")
        if self.config and not is_used and (self.init_command or self.join_command):
            raise ValueError(f"no command reads config; pass it to one as {CONFIG_FILE}")


class State(Closed, frozen=True):
    """All that a wipe may erase."""

    path: AbsolutePath
    """The directory that holds the cluster's state."""
    device: AbsolutePath | None = None
    """A block device to mount at `path`."""
    binds: list[AbsolutePath] = []
    """Other directories whose content is kept under `path`, and wiped with it."""

    def __post_init__(self) -> None:
        paths = [
            clean_path(path).rstrip("/") + "/" for path in (self.path, *self.binds, state.DIRECTORY)
        ]
        if any("/../" in path for path in paths):
            raise ValueError("write path and binds without ..")
        if any(a.startswith(b) for a, b in itertools.permutations(paths, 2)):
            raise ValueError(f"path, binds and {state.DIRECTORY} must not lie inside one another")


class Snapshots(Closed, frozen=True):
    """Snapshots of Kubernetes's etcd, which each server's watcher takes."""

    path: AbsolutePath
    """The directory that they go to."""
    interval: Seconds = 43200
    """Seconds from one to the next."""
    keep: Annotated[int, Meta(ge=1, le=100000, description="a number from 1 to 100000")] = 5
    """How many of this server's are kept."""


class Cluster(Closed, frozen=True):
    role: Literal["server", "worker"] = "server"
    """The kind of node. A worker has no token, datastore or CA."""
    token: str | Resource | None = None
    """The secret that the servers share, of 16 characters or more. `ebc-cluster token` makes
    one."""
    token_file: AbsolutePath | None = None
    """A file that holds the token, in place of `token`."""
    datastore: Datastore | Resource | None = None
    """The URL of the SQLite, PostgreSQL, MySQL or etcd store. The default is SQLite on this
    node."""
    datastore_cafile: AbsolutePath | None = None
    """A PEM file with the CA of the datastore's server."""
    datastore_certfile: AbsolutePath | None = None
    """A PEM file with a client certificate for the datastore."""
    datastore_keyfile: AbsolutePath | None = None
    """A PEM file with the key of that client certificate."""
    profile: Literal["kubeadm", "k3s"] | Profile = "kubeadm"
    """Which CAs, keys and certificates the cluster needs: a built-in set, or a table."""
    pki_dir: AbsolutePath | None = None
    """Where the CAs and certificates are kept. The default is the profile's."""
    node_ip: str | None = None
    """This node's address. The default is to detect it."""
    node_name: Hostname | None = None
    """This node's name. The default is the host name."""
    endpoint: Endpoint | None = None
    """The cluster's API, as HOST:PORT. The default is port 6443 of this node."""
    extra_sans: list[San] = []
    """More names and addresses for the API server's certificate."""
    service_cidr: str = "10.96.0.0/12"
    """The range of service addresses, as in kubeadm."""
    cluster_domain: Hostname = "cluster.local"
    """The cluster's DNS domain, as in kubeadm."""
    restart_command: Command | None = None
    """Runs after the watcher has changed certificates, so that services load them. The kubeadm
    profile has its own restart."""
    ready_command: Command | None = None
    """Runs after `restart-command`, until it succeeds, to tell that this server is back."""
    ready_timeout: Seconds = 300
    """Seconds to go on trying `ready-command`."""
    remove_command: Command | None = None
    """Takes a server out of the cluster, given {removed-name} and {removed-address}. The kubeadm
    profile needs none."""
    metrics_file: AbsolutePath | None = None
    """A file in which to keep the node's health, in Prometheus's text format."""
    command_timeout: Seconds = 900
    """Seconds that each of the cluster's commands may take."""
    check_interval: Seconds = 3600
    """Seconds between the watcher's checks of the datastore."""
    bootstrap: Bootstrap = Bootstrap()
    """How this node starts or joins the cluster."""
    state: State | None = None
    """All that a wipe after a failed bootstrap may erase."""
    snapshots: Snapshots | None = None
    """Where and how often to take snapshots of Kubernetes's etcd."""

    def __post_init__(self) -> None:
        for name in ("restart", "ready", "remove"):
            _check_command(f"{name}-command", getattr(self, f"{name}_command"))
        if self.ready_command and not self.restart_command and self.profile != "kubeadm":
            raise ValueError("ready-command runs after restart-command, which is not set")
        self._check_addresses()
        if self.snapshots:
            self._check_snapshots(self.snapshots)
        if isinstance(self.profile, Profile):
            self.profile.check_files(self.pki_dir or self.profile.pki_dir)
        if self.role == "worker":
            self._check_worker()
        else:
            self._check_server()
        if self.bootstrap.join_command and not self.endpoint:
            raise ValueError("join-command needs an endpoint, or each node would join itself")
        if self.bootstrap.on_failure == "wipe-and-reboot" and not self.state:
            raise ValueError('on-failure = "wipe-and-reboot" needs a state table: what to wipe')

    def _check_addresses(self) -> None:
        if "%" in (self.node_ip or ""):
            raise ValueError("node-ip takes no %zone, which a certificate cannot hold")
        for key, parse, texts in (
            ("node-ip must be an IP address", ipaddress.ip_address, [self.node_ip or "::"]),
            ("service-cidr must be a CIDR", service_ip, [self.service_cidr]),
            (
                "extra-sans take no port",
                ipaddress.ip_address,
                [s for s in self.extra_sans if ":" in s],
            ),
        ):
            try:
                list(map(parse, texts))
            except (ValueError, IndexError):
                raise ValueError(key) from None

    def _check_snapshots(self, snapshots: Snapshots) -> None:
        if self.role == "worker" or self.profile != "kubeadm":
            raise ValueError("snapshots are for a server with the kubeadm profile")
        wiped = (self.state.path, *self.state.binds) if self.state else ()
        for folder in (*wiped, "/var/lib/etcd"):
            if f"{clean_path(snapshots.path)}/".startswith(f"{clean_path(folder).rstrip('/')}/"):
                raise ValueError("snapshots.path lies in the state or in etcd's, which get erased")

    def _check_worker(self) -> None:
        if (self.token, self.token_file, self.datastore) != (None, None, None):
            raise ValueError("a worker holds no cluster secret; remove its token and datastore")
        steps = self.bootstrap
        config = [steps.config or ""]
        commands = (config, steps.join_command, steps.cleanup_command, steps.reboot_command)
        day_two = (self.restart_command, self.ready_command)
        for argument in (a for each in (*commands, *day_two) for a in each or ()):
            if "{join-token}" in argument or "{ca-hash}" in argument:
                raise ValueError(
                    "a worker has neither token nor CA for {join-token} and {ca-hash}; write in "
                    "what `ebc-cluster token --join` and `ebc-cluster status` print on a server"
                )

    def _check_server(self) -> None:
        steps = self.bootstrap
        if (self.token is None) == (self.token_file is None):
            raise ValueError("a server needs one of token and token-file; see `ebc-cluster token`")
        for key, given in (("token", self.token), ("datastore", self.datastore)):
            if wanted := source_of(given):
                _check_source(key, wanted)
        own = None if source_of(self.token) else self.token
        if isinstance(own, str) and re.match(r"(?i)\s*(aws|gcp|azure|vault|secret)[\w-]*://", own):
            raise ValueError(f"token names no store; these are {', '.join(SECRET_STORES)}")
        if isinstance(own, str) and len(own.strip()) < SHORTEST_TOKEN:
            raise ValueError(
                f"the token needs {SHORTEST_TOKEN} characters; see `ebc-cluster token`"
            )
        if self.datastore_keyfile and not self.datastore_certfile:
            raise ValueError("datastore-keyfile needs datastore-certfile")
        if steps.join_command and not self.datastore:
            raise ValueError("join-command needs a datastore, or each server would make a cluster")
        if steps.init == "operator" and not steps.init_command:
            raise ValueError('init = "operator" needs an init-command')

    @property
    def wipes(self) -> bool:
        return self.state is not None and self.bootstrap.on_failure != "stay"


def source_of(given: str | Resource | None) -> Resource | None:
    """Return where a token or a datastore's URL is kept, or None if it is given as it is."""
    if isinstance(given, str):
        is_mysql_login = re.search(r"@(tcp|unix)\(", given)  # Its user may be named vault.
        return Resource(given) if is_secret(given) and not is_mysql_login else None
    return given


def _check_source(key: str, wanted: Resource) -> None:
    try:
        if wanted.source[:5].lower() == "data:":
            raise Failure("a data URL hides nothing; give its text")
        if not wanted.source.startswith("file:///"):
            check_resource(wanted, Budget())
    except Failure as failure:
        raise ValueError(f"{key} is not usable: {failure}") from None


def service_ip(cidrs: str) -> str:
    """Return the API's own service address: the first of the first range."""
    networks = [ipaddress.ip_network(each.strip(), strict=False) for each in cidrs.split(",")]
    return str(networks[0][1])
