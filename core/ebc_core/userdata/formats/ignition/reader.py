"""One Ignition config as the decoder sees it: a document, and references to its children."""

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import lookup
from ebc_core.userdata.formats.ignition import entries, translate
from ebc_core.userdata.formats.ignition.config import Config, is_empty
from ebc_core.userdata.pieces import Context, Document, Piece, Reference

_FETCH_FIELDS = {
    "http_proxy": ("proxy", "httpProxy"),
    "https_proxy": ("proxy", "httpsProxy"),
    "response_timeout": ("timeouts", "httpResponseHeaders"),
    "total_timeout": ("timeouts", "httpTotal"),
}


def items(config: Config, piece: Piece, context: Context) -> list[Document | Reference]:
    """The config and then its children, or only the config that replaces it."""
    for path, message in config.faults:
        with context.going_on_after_error():
            raise Failure(f"{piece.name}, line {config.line(path)}: {message}")
    _take_fetch_options(config, context)
    section = lookup(config.body, "ignition", "config") or {}
    children = section.get("append") or section.get("merge") or []
    own = [Document(config, translate.BY_GENERATION[config.generation])]
    if lookup(section, "replace", "source"):
        if children or not is_empty(config.body | {"ignition": None}):
            log.advise(f"{config.source}: ignition.config.replace discards the rest of it")
        own, children = [], [section["replace"]]
    resources = (translate.as_resource(entries.resource(child)) for child in children)
    return [*own, *(Reference(piece._replace(data=b""), each) for each in resources)]


def _take_fetch_options(config: Config, context: Context) -> None:
    """A config's proxies, CAs and timeouts serve every download that comes after it."""
    section, earlier = config.body["ignition"], context.fetch_options
    values = {field: lookup(section, *path) for field, path in _FETCH_FIELDS.items()}
    try:
        given = lookup(section, "security", "tls", "certificateAuthorities") or ()
        authorities = [translate.as_content(entries.resource(ca), context.budget) for ca in given]
    except Failure as failure:
        raise Failure(f"{config.source}: certificateAuthorities: {failure}") from None
    context.fetch_options = earlier._replace(
        **{field: value for field, value in values.items() if value not in (None, "")},
        ca_certificates=[*earlier.ca_certificates, *authorities],
        no_proxy=[*earlier.no_proxy, *(lookup(section, "proxy", "noProxy") or ())],
    )
