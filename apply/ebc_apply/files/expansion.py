"""The settings that depend on the node or its platform, as plain users, files and units."""

from msgspec.structs import replace

from ebc_apply import sections
from ebc_apply.accounts import logins
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision, place
from ebc_core.schema.settings import Settings
from ebc_core.sections.fetch import Fetch
from ebc_core.sections.files import Download, File
from ebc_core.settings import index, platform


def expand_logins(settings: Settings, import_keys: bool = True) -> Provision:
    provision = logins.expand(settings.provision, platform.read(settings.platform))
    if import_keys and any(user.ssh_import_ids for user in provision.users.values()):
        from ebc_apply.files.key_imports import (
            with_imported_keys,  # The HTTP client is slow to load.
        )

        users = with_imported_keys(provision.users, for_downloads(provision))
        provision = provision.replace(users=users)
    return provision


def expand(settings: Settings) -> Settings:
    facts, provision = platform.read(settings.platform), expand_logins(settings)
    files = {path: rendered(path, file, facts) for path, file in provision.files.items()}
    settings = replace(settings, provision=provision.replace(files=files))
    for name in filter(provision.has, index.PLANNERS):
        if hasattr(planner := sections.load(name), "expand"):
            settings = planner.expand(settings)
    return settings


def for_downloads(provision: Provision) -> Fetch:
    """Return `fetch`, with any authorities that the system is about to trust."""
    if not provision.ca_certificates:
        return provision.fetch
    fetch: Fetch = sections.load("ca_certificates").for_downloads(provision)
    return fetch


def rendered(path: str, file: File, facts: platform.Facts) -> File:
    def render(part: str | Download) -> str | Download:
        return platform.render(part, facts) if isinstance(part, str) else part

    if not file.template:
        return file
    try:
        contents = None if file.contents is None else render(file.contents)
        return replace(file, contents=contents, append=list(map(render, file.append)))
    except Failure as failure:
        raise Failure(f"{place('files', path)}: {failure}") from None
