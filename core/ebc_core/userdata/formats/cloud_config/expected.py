"""What scripts expect to find on a machine with cloud-init, and the settings that provide it."""

import glob
import os
import re
from collections.abc import Iterable

from ebc_core.runtime import log, node
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.cloud_config import order
from ebc_core.userdata.origin import Origin

_FOLDERS = "/var/lib/cloud/scripts"
_NOT_ANSWERED = ("init", "modules", "single", "analyze", "collect-logs", "devel", "features")
# Where a shell would start a command: after a list's dash, a separator, a quote or sudo.
_CALL = (
    r"""(?:^|[-;&|(`\["']|sudo|/bin/) {0,20}cloud-i(?:d(?![\w.-])|nit["', ]{1,9}"""
    rf"(status|query|schema|clean|{'|'.join(_NOT_ANSWERED)})\b)"
)
# Its records are where cloud-init keeps them, so a machine that moves to us repeats nothing.
_INSTALL_PER = """\
#!/bin/sh
command -v cloud-init-per >/dev/null && exit
mkdir -p /usr/local/bin && cat >/usr/local/bin/cloud-init-per <<'END'
#!/bin/sh
# Written by early-boot-config, for user data that calls it.
case $#:$1 in
  [012]:*) often= ;;
  *:once | *:always) often=$1 folder=/var/lib/cloud/sem ;;
  *:instance) often=$1 folder=/var/lib/cloud/instances/${INSTANCE_ID:-unknown}/sem ;;
  *) often= ;;
esac
[ "$often" ] || { echo "usage: cloud-init-per once|instance|always NAME COMMAND..." >&2; exit 1; }
record=$folder/bootper.$(printf %s "$2" | tr /- __).$often
shift 2
[ "$often" != always ] && [ -e "$record" ] && exit
"$@"
code=$?
mkdir -p "$folder" && printf '%s\\t%s\\n' $code "$(date +%s)" >"$record"
exit $code
END
chmod 755 /usr/local/bin/cloud-init-per
"""


def provision_for(texts: Iterable[str], origin: Origin) -> Table:
    """Return the settings for what these scripts or cloud-configs expect of cloud-init.

    The image may have filled a script folder too.
    """
    provision: Table = {}
    origin.has_cloud_init_format = True
    for text in texts:
        _warn_of_calls(text, origin)
        if _FOLDERS in text:
            provision["script-folders"] = True
        if "cloud-init-per" in text:
            provision["commands"] = {order.HELPER: order.command(_INSTALL_PER, when="early")}
    if origin.on_node and glob.glob("per-*/*", root_dir=node.path(_FOLDERS)):
        provision["script-folders"] = True
    return provision


def _warn_of_calls(text: str, origin: Origin) -> None:
    """Warn of each call of cloud-init's command that is not going to work."""
    if "cloud-i" not in text:
        return
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    for word in dict.fromkeys(word for line in lines for word in re.findall(_CALL, line)):
        if word in _NOT_ANSWERED:
            log.warn(f"`cloud-init {word}` is called, and early-boot-config has no such command")
        elif origin.at_boot and not os.path.exists(node.path("/usr/bin/cloud-init")):
            log.warn("cloud-init's command is called; add early-boot-config-cloud to the image")
