"""What makes a source a provider: its conditions, its command line and its output.

A source is a function in `ebc_providers.sources`, and its docstring is the provider's --help.
"""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from ebc_core.runtime import cloud_init, conditions, entry, log, node, offline

# Where cloud-init is enabled, it reads the platform and checks in, and we must not do so as well.
# These sources run even there: they can carry TOML or Ignition, which cloud-init does not read.
_BESIDE_CLOUD_INIT = (
    *("local.", "kernel_url.", "credential.", "cd_rom.", "qemu."),
    *("ec2.user_data", "ec2.identity_document", "gce.user_data", "vmware.user_data"),
)
_ACTIONS = (".check_in", ".hand_over")  # These tell the platform something, and print nothing.
# These sources ask no metadata service.
_SELF_CONTAINED = (
    "local.",
    "kernel_url.",
    "credential.",
    "cd_rom.",
    "qemu.",
    "nocloud.",
    "vmware.",
)
_SECONDS_BESIDE_A_SEED = 15
_OUTPUT = "Prints SettingsJson, or nothing when there is no data. "


def main(source: str, hint: str = "") -> None:
    """Run a source as a provider.

    `source` is MODULE.FUNCTION. `hint` follows the reason when no condition holds.
    """
    entry.run(lambda: (_with_flags if entry.needs_click() else _provide)(source, hint))


def _with_flags(source: str, hint: str) -> None:
    import click

    from ebc_core.runtime import options

    @click.command(
        help=_load(source).__doc__,
        epilog=f"{'' if source.endswith(_ACTIONS) else _OUTPUT}Exits 1 on failure.",
    )
    @options.root
    @options.timeout("How long to wait for the source")
    @options.common
    def provide() -> None:
        _provide(source, hint)

    provide()


def _provide(source: str, hint: str) -> None:
    log.level()
    node.root()
    if reason := conditions.reason_to_skip(conditions.read(sys.argv[0]).conditions):
        log.info("; ".join(filter(None, [f"no data: {reason}", hint])))
    elif not source.startswith(_BESIDE_CLOUD_INIT) and cloud_init.is_enabled():
        log.info("no data: cloud-init is enabled, so this platform is left to it")
    else:
        from ebc_core.userdata import hand_over  # Like the source, only once there is work.

        with _patience(source), hand_over.on_failure():
            if found := _load(source)():
                entry.output(str(found))
    if offline.skipped and conditions.STARTED_VARIABLE in os.environ:
        raise SystemExit(conditions.NOT_YET)  # The gather then runs it again, with the network.


def _patience(source: str) -> AbstractContextManager[None]:
    """Beside a NoCloud seed, let a source go on without its service, which may be turned off."""
    started = os.environ.get(conditions.STARTED_VARIABLE, "")
    if "nocloud-" not in started or source.startswith(_SELF_CONTAINED):
        return nullcontext()
    from ebc_core.net import metadata
    from ebc_providers.framework import seeds

    with log.errors_only():  # The seed's own providers warn.
        if not seeds.local() and seeds.pointer() is None:
            return nullcontext()
    seconds = min(_SECONDS_BESIDE_A_SEED, node.timeout() / 3)
    return metadata.optional(seconds, "going on with the NoCloud seed alone")


def _load(source: str) -> Callable[[], object]:
    """Import a source. This happens only once it has work to do, so it may import what it likes."""
    module, _, name = source.partition(".")
    function: Callable[[], object] = getattr(import_module(f"ebc_providers.sources.{module}"), name)
    return function
