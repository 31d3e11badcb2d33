"""The system's locale."""

import re
from collections.abc import Sequence

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.tree import distribution
from ebc_core.runtime import log, tools
from ebc_core.schema.provision import place
from ebc_core.schema.settings import Settings
from ebc_core.sections.files import File
from ebc_core.state import needed_packages

_TO_GENERATE = "/etc/locale.gen"
_SUPPORTED = "/usr/share/i18n/SUPPORTED"
WATCHES = (_TO_GENERATE,)


def plan(settings: Settings, files: HostFiles) -> None:
    locale, planner, tree = settings.provision.locale or "", files.planner, files.planner.tree
    is_debian = distribution.identify(tree).is_debian
    path = tree.resolve("/etc/default/locale" if is_debian else "/etc/locale.conf", follow=True)
    planner.lines(path, [f"LANG={locale}"], File(), outdated=r"\s*LANG=")
    if locale.partition(".")[0] in ("C", "POSIX"):
        return
    if package := needed_packages.for_locale(locale):
        if package == "locales":  # It generates what the file lists, as it is installed.
            name, _, charset = locale.partition(".")
            line = (
                f"{name}.UTF-8 UTF-8"
                if _plain(locale).endswith(".utf8")
                else f"{locale} {charset or 'ISO-8859-1'}"
            )
            planner.lines(_TO_GENERATE, [line], File())
        return
    if tree.read(_TO_GENERATE) is None:
        if _plain(locale) not in map(_plain, tree.names("/usr/lib/locale")):
            package = "locales" if is_debian else f"glibc-langpack-{locale.partition('_')[0]}"
            log.advise(f"{place('locale')}: the image may lack {locale}; it comes with {package}")
        return
    supported = (tree.read(_SUPPORTED) or "").splitlines()
    if lines := [line for line in supported if _plain(line.partition(" ")[0]) == _plain(locale)]:
        planner.lines(_TO_GENERATE, lines, File())
    else:
        log.warn(f"{place('locale')}: {locale} is not in {_SUPPORTED}, so it is not generated")


def activate(changed: Sequence[str]) -> None:
    if tools.find("locale-gen"):
        tools.run_or_warn("locale-gen", "--keep-existing")


def _plain(locale: str) -> str:
    """Return one spelling of a locale's name.

    The C library takes en_US.UTF-8 and en_US.utf8 for one name.
    """
    return re.sub(r"\..*", lambda charset: charset[0].lower().replace("-", ""), locale)
