"""The connection behind --scheduler."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from nltfast._sources.source import Source, on_dask
from nltfast._support.errors import import_extra


@contextmanager
def placement(address: str | None) -> Iterator[Callable[[Source], Source]]:
    """A function that puts files where they will be read: here, or on the cluster."""
    if address is None:
        yield lambda source: source
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address!r} ({error}). Check --scheduler, which looks "
            "like tcp://HOST:PORT."
        ) from error
    with client:
        try:
            yield on_dask
        except (distributed.KilledWorker, CancelledError) as error:
            raise ConnectionError(
                f"The cluster at {address} gave up the job ({error}). Run the command again."
            ) from error
