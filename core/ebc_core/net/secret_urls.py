"""Reading a reference to a secret, such as aws-ssm:///prod/db. Nothing here asks a store."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from ebc_core.runtime.errors import Failure

# The same keys may stand in the image's vault.toml.
VAULT_OPTIONS = (
    *("address", "namespace", "auth", "auth-mount", "role"),
    *("server-id", "resource", "client-id"),
)
_VAULT_LOGINS = ("token", "approle", "aws", "gcp", "azure")
_KEY_VAULTS = r"vault\.azure\.net|vault\.azure\.cn|vault\.usgovcloudapi\.net"


class Store(NamedTuple):
    reader: str  # MODULE.FUNCTION, in `secret_stores`.
    form: str  # What follows the scheme, for a person.
    name: str  # The pattern of the secret's name.
    options: tuple[str, ...] = ()  # Besides `key`.


STORES = {
    "aws-secretsmanager": Store(
        "aws.secrets_manager", "//NAME or an ARN", r"[\w/+=.@!:-]{1,2048}", ("version", "region")
    ),
    "aws-ssm": Store("aws.parameter", "///PATH", r"[\w/.:-]{0,2047}[\w.-]", ("version", "region")),
    "gcp-secretmanager": Store(
        "google.read", "//PROJECT/NAME", r"[a-z0-9][a-z0-9.:-]*/[\w-]+", ("version", "region")
    ),
    "azure-keyvault": Store(
        "azure.read",
        "//VAULT/NAME, where NAME has only letters, digits and -",
        rf"[A-Za-z0-9-]+(\.({_KEY_VAULTS}))?/[A-Za-z0-9-]+",
        ("version", "client-id"),
    ),
    "vault": Store(
        "vault.read",
        "//MOUNT/PATH",
        r"(?!(.*/)?\.\.?(/|$))[^/]+(/[^/]+)+",
        ("version", *VAULT_OPTIONS),
    ),
    "credential": Store("credentials.read", "NAME", r"(?!\.\.?$)[!-.0-9;-~]{1,255}"),
}
_VALUES = {
    "region": (r"[a-z0-9-]{1,40}", "a region's name"),
    "version": (r"(?a)\w[\w.-]{0,255}", "a version's number, id or label"),
    "auth": ("|".join(_VAULT_LOGINS), f"one of {', '.join(_VAULT_LOGINS)}"),
    "address": (r"https?://[^\s/?#@]+(/[^\s?#]*)?", "https://HOST:PORT, with no password"),
}


class Reference(NamedTuple):
    scheme: str
    name: str
    options: dict[str, str]


def parse(url: str) -> Reference:
    scheme, _, rest = url.strip().partition(":")
    store = STORES[scheme := scheme.lower()]
    place, _, query = rest.removeprefix("//").partition("?")
    name = unquote(place)
    if not (name.isprintable() and re.fullmatch(store.name, name, re.ASCII)) or "#" in rest:
        raise Failure(f"write {scheme}:{store.form}; ?key=FIELD picks one field of the secret")
    options: dict[str, str] = {}
    for option, _, value in (pair.partition("=") for pair in query.split("&") if pair):
        if option not in (known := ("key", *store.options)) or option in options:
            raise Failure(f"{scheme}: takes only these options, once each: {', '.join(known)}")
        options[option] = unquote(value)
        check_option(option, options[option])
    return Reference(scheme, name, options)


def check_option(option: str, value: object) -> None:
    pattern, meaning = _VALUES.get(option, (".+", "one line of text"))
    if not (isinstance(value, str) and value.isprintable() and re.fullmatch(pattern, value)):
        raise Failure(f"the option {option} must be {meaning}")
