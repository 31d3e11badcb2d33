"""The one place where an executable turns expected failures into a line and an exit code."""

import gc
import os
import stat
import sys
from contextlib import suppress

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure, describe_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def run(main: "Callable[[], object]", tidies_up: bool = False) -> None:
    """Run an executable's main function, and exit.

    Taking the interpreter down is a tenth of a boot's time, so that is left out unless a library
    needs it.
    """
    # Imports make many objects and no garbage. Collecting among them would be wasted.
    gc.set_threshold(50_000)
    code = exit_code(main)
    gc.freeze()
    # An abandoned download or query may be inside OpenSSL, which a tidy exit frees under it.
    threading = sys.modules.get("threading")
    if not tidies_up or (threading and threading.active_count() > 1):
        os._exit(code)  # Nothing is buffered: `output`, `log` and click all write through.
    sys.exit(code)


def exit_code(main: "Callable[[], object]") -> int:
    try:
        _occupy_closed_streams()
        main()
    except SystemExit as done:
        return int(done.code or 0)
    except Failure as failure:
        log.error(str(failure))
        return failure.exit_code
    except BrokenPipeError:
        return 1
    except OSError as error:
        fix = "; run as root" if isinstance(error, PermissionError) and os.geteuid() else ""
        log.error(describe_error(error) + fix)
        return 1
    except KeyboardInterrupt:
        log.error("interrupted")
        return 1
    return 0


def _occupy_closed_streams() -> None:
    """Open /dev/null in place of a closed stream, so that no file gets its number and our logs.

    sys.stdin and sys.stdout stay None, which is how a command that needs one can tell.
    """
    for stream in (0, 1, 2):
        try:
            os.fstat(stream)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)  # The lowest free number.
    if sys.stderr is None:
        sys.stderr = open(2, "w", encoding="utf-8", closefd=False)  # noqa: SIM115


def needs_click() -> bool:
    """Tell whether there are arguments to parse or to complete. click is slow to load."""
    return len(sys.argv) > 1 or is_completing()


def is_completing() -> bool:
    return any(name.startswith("_") and name.endswith("_COMPLETE") for name in os.environ)


def output(result: str) -> None:
    """Print a result as UTF-8, whatever the locale, and with its control characters as escapes."""
    if sys.stdout is None:
        raise Failure("stdout is closed, so the result would be lost; redirect it")
    with open(1, "w", encoding="utf-8", errors="backslashreplace", closefd=False) as stdout:
        print(log.printable_document(result), file=stdout)


def output_secret(secret: str) -> None:
    """Print a secret. If stdout is a new file of this user's, first close it to all others."""
    found = os.fstat(1)
    if stat.S_ISREG(found.st_mode) and not found.st_size and found.st_uid == os.geteuid():
        with suppress(OSError):  # Some file systems have no modes.
            os.fchmod(1, found.st_mode & 0o700)
    output(secret)


def output_changes(changes: str) -> None:
    """Print what a command has done. With stdout closed, the command has still succeeded."""
    if sys.stdout is not None:
        output(changes)
