"""The `tenreg` command.

Commands import the library only when they run, so that help and usage errors come at once.
"""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tenreg.cli._console import as_flags, tell

__all__ = ["main"]

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. A failure is one line on standard error."""
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        from tenreg.interruption import is_finishing

        tell("tenreg: interrupted")
        if is_finishing():
            sys.stderr.flush()
            os._exit(INTERRUPTED)
        return INTERRUPTED


def _run(arguments: Sequence[str] | None) -> int:
    # Imported here, so that Ctrl-C during start-up is handled like any other.
    from cyclopts import CycloptsError

    from tenreg.cli._app import app

    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
    except CycloptsError as error:
        error.verbose = False
        tell(f"tenreg: error: {error}")
        return MISUSED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        if os.environ.get("TENREG_TRACEBACK"):
            raise
        tell(f"tenreg: error: {_explained(error)}")
        return FAILED
    return 0


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"there is not enough memory. {error}"
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error} (TENREG_TRACEBACK=1 shows where)"


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    text = as_flags(str(message), ["max_iter", "tol"])
    tell(f"tenreg: warning: {text.replace('max_iter or alpha', '--max-iter or --alpha')}")
