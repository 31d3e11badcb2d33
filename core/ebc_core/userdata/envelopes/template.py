"""`## template: jinja`: user data that is rendered with the platform's facts.

Jinja's sandbox keeps a template away from Python, but does not bound its time or its memory. So the
templates of a source are rendered in one child process, which the kernel holds to both.
"""

import functools
import json
import os
import re
import resource
import signal
import socket
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.sandbox import SandboxedEnvironment

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, suggestion
from ebc_core.userdata.envelopes import template_facts
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context, Piece

_HEADER = r"(?i)\s*## *template: *jinja[^\n]*"
_KEEP_BRACES = "to keep {{, {% or {# as text, put it between {% raw %} and {% endraw %}"
_TOO_SLOW = f"templates are over the limit of {limits.TEMPLATE_SECONDS} s of processor time"
_TOO_BIG = f"the template is over the limit of {limits.TEMPLATE_MEMORY >> 20} MiB of memory"

_missing: set[str] = set()  # The unknown variables of the template that is being rendered.


class _Missing(jinja2.Undefined):
    def __str__(self) -> str:
        _missing.add(str(self._undefined_name)[:60])
        return f"CI_MISSING_JINJA_VAR/{self._undefined_name}"


class _Sandbox(SandboxedEnvironment):
    def unsafe_undefined(self, obj: Any, attribute: str) -> jinja2.Undefined:
        raise SecurityError


_SANDBOX = _Sandbox(undefined=_Missing, trim_blocks=True, extensions=["jinja2.ext.do"])


def read(piece: Piece, context: Context) -> list[Piece]:
    # The header's line stays, blank, so that the lines below it keep their numbers.
    text = piece.text()
    if header := re.match(_HEADER, text):
        text = "\n" * header[0].count("\n") + text[header.end() :]
    context.budget.room += len(piece.data)
    if context.render is None:
        context.render = context.closing.enter_context(_bounded_renderer(context.origin))
    result = context.render(text, context.budget.room)
    if "error" in result:
        raise Failure(f"{piece.name}: {result['error']}")
    for name in result["missing"]:
        if name.replace("-", "_") in template_facts.NAMES:
            hint = "no provider of facts gives it here; see `early-boot-config show platform`"
        else:
            hint = suggestion(name, template_facts.NAMES, "variables")
        log.warn(f"{piece.name}: {name} is not known, and becomes CI_MISSING_JINJA_VAR; {hint}")
    context.origin.stand_ins.update(result["stand_ins"])
    data = result["text"].encode(errors="surrogatepass")
    context.budget.charge(len(data), piece.name)
    rendered = piece.inner(data, f"{piece.name}, as rendered")
    return [rendered._replace(declared_type="") if "jinja" in piece.declared_type else rendered]


def render(text: str, variables: Mapping[str, Any], name: str) -> str:
    """Render a template that root or the caller has given, in this process and without limits."""
    try:
        return _SANDBOX.from_string(text).render(variables)
    except Exception as error:  # noqa: BLE001 - A template can raise any exception.
        raise Failure(f"{name}: {_explain(error)}") from None


def _render(text: str, room: int, origin: Origin) -> Table:
    stand_ins: set[str] = set()
    _missing.clear()
    chunks = []
    # The variables are made anew, since a template can change them.
    for chunk in _SANDBOX.from_string(text).generate(template_facts.variables(origin, stand_ins)):
        chunks.append(chunk)
        if (room := room - len(chunk)) < 0:
            raise Failure(f"once rendered, {limits.TOO_LARGE}")
    rendered = "".join(chunks) + "\n" * text.endswith("\n")
    return {"text": rendered, "missing": sorted(_missing)[:20], "stand_ins": sorted(stand_ins)}


@contextmanager
def _bounded_renderer(origin: Origin) -> Iterator[Callable[[str, int], Table]]:
    """Start the child, and give a function that has it render a text within a number of bytes."""
    facts = origin.facts()  # These two may ask the platform, which is no work for the child.
    more = facts.more()
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        try:
            ours.close()
            origin.facts = lambda: facts._replace(more=lambda: more)
            _serve(theirs, origin)
        finally:
            os._exit(1)
    theirs.close()

    @functools.cache
    def why_it_ended() -> str:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return _TOO_SLOW if status == -signal.SIGPROF else _TOO_BIG

    def in_the_child(text: str, room: int) -> Table:
        with suppress(ConnectionError):
            ours.sendall(f"{json.dumps([text, room])}\n".encode())
            if (reply := replies.readline()).endswith(b"\n"):
                return dict(json.loads(reply))
        return {"error": why_it_ended()}

    with ours, ours.makefile("rb") as replies:
        try:
            yield in_the_child
        finally:
            ours.shutdown(socket.SHUT_RDWR)
            why_it_ended()


def _serve(channel: socket.socket, origin: Origin) -> None:
    _limit_this_process()
    for request in channel.makefile("rb"):
        text, room = json.loads(request)
        try:
            reply = json.dumps(_render(text, room, origin))
        except Exception as error:  # noqa: BLE001 - A template can raise any exception.
            reply = json.dumps({"error": _explain(error)})
        channel.sendall(f"{reply}\n".encode())


def _limit_this_process() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, limits.TEMPLATE_SECONDS)
    # A workstation may have no /proc, and a lower limit may be in force already.
    with suppress(OSError, ValueError), open("/proc/self/statm") as sizes:
        most = int(sizes.read().split()[0]) * resource.getpagesize() + limits.TEMPLATE_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (most, most))


def _explain(error: Exception) -> str:
    """Describe an error. Jinja's own messages may quote the template, and with it a secret."""
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, MemoryError):
        return _TOO_BIG
    if isinstance(error, RecursionError):
        return "the template is nested too deeply"
    if isinstance(error, jinja2.TemplateSyntaxError):
        known = re.match(
            r"No (filter|test) named '\w{1,40}'|Encountered unknown tag"
            r"|Unexpected end of template|Missing end of \w+",
            error.message or "",
        )
        reason = known[0][0].lower() + known[0][1:] if known else "this is not valid Jinja"
        return f"template error at line {error.lineno}: {reason}; {_KEEP_BRACES}"
    frames = traceback.extract_tb(error.__traceback__)
    line = next((f.lineno for f in reversed(frames) if f.filename == "<template>"), 1)
    if isinstance(error, SecurityError):
        reason = "the sandbox does not allow this"
    elif isinstance(error, jinja2.UndefinedError):
        name = re.search(r"'([\w-]{1,60})'( is undefined)?$", str(error))
        reason = f"{name[1] if name else 'a variable'} is not known on this platform"
    else:
        reason = f"the expression fails with a {type(error).__name__}"
    return f"template error at line {line}: {reason}"
