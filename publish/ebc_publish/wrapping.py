"""Encrypting and signing what is published.

The signature goes outside, so that it can be verified without the identity, and before age runs.
"""

import os
import re
import time
from typing import NamedTuple

from ebc_core.logins.keys import START
from ebc_core.runtime import key_tools, limits
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_core.userdata.envelopes import signed


class Wrapping(NamedTuple):
    recipients: tuple[str, ...] = ()
    key: str | None = None
    seconds: int | None = None  # For how long the signature is valid.

    def around(self, data: bytes) -> bytes:
        """Return the user data encrypted and signed, as far as that is asked for. Both are text."""
        if self.recipients:
            data = _encrypted(data, self.recipients, is_armoured=not self.key)
        data = self.signed(data)
        if len(data) > limits.USER_DATA:
            raise Failure(f"once it is encrypted or signed, {limits.TOO_LARGE}; gzip it first")
        return data

    def signed(self, data: bytes) -> bytes:
        if not self.key:
            return data
        block = signed.block(data, time.time() + self.seconds if self.seconds else None)
        arguments = ("-q", "-Y", "sign", "-n", signed.NAMESPACE, "-f", self.key)
        outcome = key_tools.run("ssh-keygen", *arguments, stdin=block, may_prompt=True)
        if outcome.output is None:
            raise Failure(
                f"--sign: ssh-keygen cannot sign with {self.key}: {outcome.reason}; "
                "give a private SSH key, or the public key of one in ssh-agent"
            )
        return block + outcome.output


def _encrypted(data: bytes, recipients: tuple[str, ...], is_armoured: bool) -> bytes:
    arguments = ["--encrypt", *["--armor"] * is_armoured]
    arguments += [f"--recipient={each}" for given in recipients for each in _recipients_in(given)]
    outcome = key_tools.run("age", *arguments, stdin=data, may_prompt=True)
    if outcome.output is None:
        raise Failure(f"--encrypt-to: {outcome.reason}")
    return outcome.output


def _recipients_in(given: str) -> list[str]:
    """Return a recipient, or those in a file. Nothing else reaches age, whose errors quote it."""
    content = limits.read_file(given) if os.path.exists(given) else None
    text = given if content is None else content.decode("utf-8-sig", errors="replace")
    if re.search("AGE-SECRET-KEY-|AGE-PLUGIN-|PRIVATE KEY", text):
        raise BadUsage("--encrypt-to has a private key; `age-keygen -y FILE` prints its recipient")
    lines = [x for x in map(str.strip, text.splitlines()) if x and not x.startswith("#")]
    if not lines or not all(re.match(f"age1|{START}", line) for line in lines):
        raise BadUsage("--encrypt-to takes age1..., a public SSH key, or a file that lists such")
    return lines
