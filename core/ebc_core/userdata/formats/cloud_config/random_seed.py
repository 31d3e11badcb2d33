"""The key `random_seed`."""

import base64
import shlex

from ebc_core.runtime.encoding import from_base64
from ebc_core.userdata.envelopes.gzip import gunzip
from ebc_core.userdata.formats.cloud_config import order
from ebc_core.userdata.formats.cloud_config.modules import fields_of
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields


def random_seed(config: Fields, out: Translation) -> None:
    value, lines = config["random_seed"], []
    fields = fields_of(
        config, "random_seed", "file", "data", "encoding", "command", "command_required"
    )
    if data := base64.b64encode(_data(fields, out)).decode():
        lines.append('mkdir -p "$(dirname "$RANDOM_SEED_FILE")"')
        lines.append(f'(umask 077; printf %s {data} | base64 -d >>"$RANDOM_SEED_FILE")')
    if fields["command_required"].flag():
        fields.required("command")
    if command := [word.text() for word in fields["command"].items()]:
        if not fields["command_required"].flag():
            lines.append(f"command -v {shlex.quote(command[0])} >/dev/null || exit 0")
        lines.append(shlex.join(command))
    if lines:
        file = shlex.quote(fields["file"].text() or "/dev/urandom")
        script = "\n".join(["#!/bin/sh", "set -e", f"export RANDOM_SEED_FILE={file}", *lines, ""])
        # A vendor's seed adds to the owner's.
        name = order.name(order.RANDOM_SEED, "random-seed", out.context.origin)
        out.put(value, "commands", name, to=order.command(script, when="early"))


def _data(fields: Fields, out: Translation) -> bytes:
    given, encoding = (
        fields["data"],
        fields["encoding"].choice("raw", "base64", "b64", "gzip", "gz"),
    )
    if encoding == "raw" or not given.raw:
        return given.binary()
    if encoding.startswith("gz"):
        return gunzip(given.binary(), given.place, out.context.budget)
    try:
        return from_base64(given.binary())
    except ValueError:
        raise given.error("is not base64; correct it, or remove `encoding`") from None


KEYS = {random_seed: "random_seed"}
