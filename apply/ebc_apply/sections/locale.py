"""The system's locale."""

import re

from ebc_apply.planning.planner import Planner, warn_once
from ebc_apply.tree import distribution
from ebc_core.schema.provision import File, place

TO_GENERATE = "/etc/locale.gen"
_SUPPORTED = "/usr/share/i18n/SUPPORTED"


def plan(locale: str, planner: Planner) -> None:
    tree = planner.tree
    is_debian = distribution.identify(tree).is_debian
    path = tree.resolve("/etc/default/locale" if is_debian else "/etc/locale.conf", follow=True)
    planner.lines(path, [f"LANG={locale}"], File(), outdated=r"\s*LANG=")
    if locale.partition(".")[0] in ("C", "POSIX"):
        return
    if tree.read(TO_GENERATE) is None:
        if _plain(locale) not in map(_plain, tree.names("/usr/lib/locale")):
            package = "locales" if is_debian else f"glibc-langpack-{locale.partition('_')[0]}"
            warn_once(f"{place('locale')}: the image may lack {locale}; it comes with {package}")
        return
    supported = (tree.read(_SUPPORTED) or "").splitlines()
    if lines := [line for line in supported if _plain(line.partition(" ")[0]) == _plain(locale)]:
        planner.lines(TO_GENERATE, lines, File())
    else:
        warn_once(f"{place('locale')}: {locale} is not in {_SUPPORTED}, so it is not generated")


def _plain(locale: str) -> str:
    """The C library takes en_US.UTF-8 and en_US.utf8 for one name."""
    return re.sub(r"\..*", lambda charset: charset[0].lower().replace("-", ""), locale)
