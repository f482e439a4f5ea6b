"""Stopping fits that run on other threads.

Python raises `KeyboardInterrupt` in the main thread alone. So every loop that can run long calls
`checkpoint`, which raises it in a worker whose caller has stopped waiting.
"""

import threading

_own = threading.local()


def stop_on(signal: threading.Event) -> None:
    """Make this thread's checkpoints raise once `signal` is set."""
    _own.signal = signal


def checkpoint() -> None:
    """Raise `KeyboardInterrupt` if this thread has been told to stop."""
    signal = getattr(_own, "signal", None)
    if signal is not None and signal.is_set():
        raise KeyboardInterrupt
