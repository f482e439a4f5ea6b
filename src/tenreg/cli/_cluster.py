"""Running a command's work on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

_CONNECT_SECONDS = 10


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the block's Dask and joblib work to the scheduler at `address`, if there is one."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'tenreg[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler {address}: cannot connect: {error}") from error
    with client, joblib.parallel_config(backend="dask"):
        yield
