"""The settings that depend on the node or its platform, as plain users, files and units."""

from msgspec.structs import replace

from ebc_apply.accounts import logins
from ebc_apply.sections import clock, host_names, trust
from ebc_core.runtime.errors import Failure
from ebc_core.schema.host import Network
from ebc_core.schema.provision import File, Provision, Resource, place
from ebc_core.schema.settings import Settings
from ebc_core.settings import platform


def expand_logins(settings: Settings, import_keys: bool = True) -> Provision:
    provision = logins.expand(settings.provision, platform.read(settings.platform))
    if import_keys and any(user.ssh_import_ids for user in provision.users.values()):
        from ebc_apply.files.key_imports import (
            with_imported_keys,  # The HTTP client is slow to load.
        )

        users = with_imported_keys(provision.users, trust.for_downloads(provision))
        provision = replace(provision, users=users)
    return provision


def expand(settings: Settings) -> Settings:
    facts, provision = platform.read(settings.platform), expand_logins(settings)
    files = {path: rendered(path, file, facts) for path, file in provision.files.items()}
    units = dict(provision.units)
    for name, unit in clock.ntp_units(provision.ntp).items():
        if (given := units.setdefault(name, unit)).enabled is None and not given.mask:
            units[name] = replace(given, enabled=True)
    provision = replace(provision, files=files, units=units)
    return replace(settings, provision=provision, network=Network(host_names.chosen(settings)))


def rendered(path: str, file: File, facts: platform.Facts) -> File:
    def render(part: str | Resource) -> str | Resource:
        return platform.render(part, facts) if isinstance(part, str) else part

    if not file.template:
        return file
    try:
        contents = None if file.contents is None else render(file.contents)
        return replace(file, contents=contents, append=list(map(render, file.append)))
    except Failure as failure:
        raise Failure(f"{place('files', path)}: {failure}") from None
