"""`## template: jinja`: user data that is rendered with the platform's facts.

Jinja's sandbox keeps a template away from Python, but does not bound its time or its memory. So the
template is rendered in a child process, which the kernel holds to both.
"""

import json
import os
import re
import resource
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.sandbox import SandboxedEnvironment

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import suggestion
from ebc_core.userdata.envelopes import template_facts
from ebc_core.userdata.pieces import Context, Piece

_HEADER = r"(?i)\s*## *template: *jinja[^\n]*"
_KEEP_BRACES = "to keep {{, {% or {# as text, put it between {% raw %} and {% endraw %}"
_TOO_SLOW = f"templates are over the limit of {limits.TEMPLATE_SECONDS} s of processor time"
_TOO_BIG = f"the template is over the limit of {limits.TEMPLATE_MEMORY >> 20} MiB of memory"


def read(piece: Piece, context: Context) -> list[Piece]:
    # The header's line stays, blank, so that the lines below it keep their numbers.
    text = piece.text()
    if header := re.match(_HEADER, text):
        text = "\n" * header[0].count("\n") + text[header.end() :]
    context.budget.room += len(piece.data)
    stand_ins: set[str] = set()
    variables = template_facts.variables(context.origin, stand_ins)

    def render() -> dict[str, Any]:
        missing: set[str] = set()
        rendered = _render(text, variables, missing, context.budget.room)
        return {"text": rendered, "missing": sorted(missing)[:20], "stand_ins": sorted(stand_ins)}

    result = _in_bounded_process(render, context)
    if "error" in result:
        raise Failure(f"{piece.name}: {result['error']}")
    for name in result["missing"]:
        hint = suggestion(name, template_facts.NAMES, "variables")
        log.warn(f"{piece.name}: {name} is not known, and becomes CI_MISSING_JINJA_VAR; {hint}")
    context.origin.stand_ins.update(result["stand_ins"])
    data = result["text"].encode(errors="surrogatepass")
    context.budget.charge(len(data), piece.name)
    rendered = piece.inner(data, f"{piece.name}, as rendered")
    return [rendered._replace(declared_type="") if "jinja" in piece.declared_type else rendered]


def _render(text: str, variables: dict[str, Any], missing: set[str], room: int) -> str:
    class Missing(jinja2.Undefined):
        def __str__(self) -> str:
            missing.add(str(self._undefined_name)[:60])
            return f"CI_MISSING_JINJA_VAR/{self._undefined_name}"

    class Sandbox(SandboxedEnvironment):
        def unsafe_undefined(self, obj: Any, attribute: str) -> jinja2.Undefined:
            raise SecurityError

    sandbox = Sandbox(undefined=Missing, trim_blocks=True, extensions=["jinja2.ext.do"])
    chunks = []
    for chunk in sandbox.from_string(text).generate(variables):
        chunks.append(chunk)
        if (room := room - len(chunk)) < 0:
            raise Failure(f"once rendered, {limits.TOO_LARGE}")
    return "".join(chunks) + "\n" * text.endswith("\n")


def _in_bounded_process(work: Callable[[], dict[str, Any]], context: Context) -> dict[str, Any]:
    if context.template_seconds <= 0:
        return {"error": _TOO_SLOW}
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(reader)
            _limit_this_process(context.template_seconds)
            try:
                reply = json.dumps(work())
            except Exception as error:  # noqa: BLE001 - A template can raise any exception.
                reply = json.dumps({"error": _explain(error)})
            with open(writer, "w") as pipe:
                pipe.write(reply)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as output:
        printed = output.read()
    _, status, usage = os.wait4(child, 0)
    context.template_seconds -= usage.ru_utime + usage.ru_stime
    if status:
        timed_out = os.waitstatus_to_exitcode(status) == -signal.SIGPROF
        return {"error": _TOO_SLOW if timed_out else _TOO_BIG}
    result: dict[str, Any] = json.loads(printed)
    return result


def _limit_this_process(seconds: float) -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    # A workstation may have no /proc, and a lower limit may be in force already.
    with suppress(OSError, ValueError), open("/proc/self/statm") as sizes:
        most = int(sizes.read().split()[0]) * resource.getpagesize() + limits.TEMPLATE_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (most, most))


def _explain(error: Exception) -> str:
    """Jinja's own messages may quote the template, and with it a secret."""
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, MemoryError):
        return _TOO_BIG
    if isinstance(error, RecursionError):
        return "the template is nested too deeply"
    if isinstance(error, jinja2.TemplateSyntaxError):
        known = re.match(
            r"No (filter|test) named '\w{1,40}'|Encountered unknown tag '\w{1,40}'"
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
