"""Stopping fits that run on other threads, or inside one long call to LAPACK.

Python raises `KeyboardInterrupt` in the main thread alone. So every loop that can run long calls
`checkpoint`, which raises it in a worker whose caller has stopped waiting.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

# An endless wait would not hear Ctrl-C on Windows.
POLL_SECONDS = 0.1
# A decomposition of fewer multiplications than this ends within a second.
LONG_CALL = 1e9

_own = threading.local()
_LONG_CALL_THREAD = "tenreg-long-call"


def stop_on(signal: threading.Event) -> None:
    """Make this thread's checkpoints raise once `signal` is set."""
    _own.signal = signal


def checkpoint() -> None:
    """Raise `KeyboardInterrupt` if this thread has been told to stop."""
    signal = getattr(_own, "signal", None)
    if signal is not None and signal.is_set():
        raise KeyboardInterrupt


def result_of[Result](future: Future[Result]) -> Result:
    """Wait for another thread's result, and hear Ctrl-C meanwhile."""
    while not wait([future], POLL_SECONDS).done:
        checkpoint()
    return future.result()


def interruptibly[Result](call: Callable[[], Result], multiplications: float) -> Result:
    """Return the result of a NumPy call that cannot be stopped, but need not be waited for.

    A long one runs on its own thread. After Ctrl-C it finishes there, and its result is dropped.
    """
    if multiplications < LONG_CALL:
        return call()
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    # Not a daemon: OpenBLAS can hang if the interpreter exits under it.
    threading.Thread(target=run, name=_LONG_CALL_THREAD, daemon=False).start()
    return result_of(future)


def is_finishing() -> bool:
    """Say whether a long call still runs. Python would wait for it before it exits."""
    return any(thread.name == _LONG_CALL_THREAD for thread in threading.enumerate())
