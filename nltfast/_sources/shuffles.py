"""Dask's shuffles, which leave the rows of a partition in another order each time they run."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nltfast._sources.containers import as_table
from nltfast._sources.tables import library_of
from nltfast._support.errors import import_extra

# The shuffle by tasks keeps its order.
_UNORDERED = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")


def shuffles_in(collection: Any) -> set[str]:
    """The names of those that computing it would run. A persisted one is over."""
    is_task = import_extra("dask.core", "dask").istask
    return {
        key[0]
        for key, task in collection.__dask_graph__().items()
        if isinstance(key, tuple) and str(key[0]).startswith(_UNORDERED) and is_task(task)
    }


def is_shuffled(given: Mapping[str, Any]) -> bool:
    """Refuses shuffled rows beside any but those from the same run of the same shuffle."""
    shuffles = {
        role: shuffles_in(data) if library_of(data) == "dask" else set()
        for role, data in given.items()
    }
    unordered = [role for role in given if shuffles[role] and not _is_in_index_order(given[role])]
    for role, other in itertools.product(unordered, given):
        if shuffles[role] != shuffles[other] and not _is_constant(given[other], other):
            raise ValueError(
                f"{role} comes from a Dask merge, sort or shuffle, whose rows may come in another "
                f"order each time, so they cannot be paired with those of {other}. Make both "
                "columns of one Dask frame, and pass nltfast.scan(frame, target=..., weight=...); "
                "or persist() the frame, and take both from the result."
            )
    return bool(unordered)


def in_order_of_values(parts: Sequence[Any]) -> list[Any]:
    """Partitions of the same rows, in an order that every pass finds again, as folds need."""
    pd = import_extra("pandas", "dask")
    hashes = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        own = pd.util.hash_pandas_object(pd.DataFrame(part), index=False)
        hashes = hashes * np.uint64(1_000_003) + own.to_numpy()
    order = np.argsort(hashes)
    return [part.take(order, axis=0) for part in parts]


def _is_constant(data: Any, role: str) -> bool:
    if library_of(data) == "dask":
        return False
    values = as_table(data, role).rows(slice(None))
    return bool((values == values[:1]).all())


def _is_in_index_order(data: Any) -> bool:
    """As after set_index, which leaves nothing to chance where no label repeats."""
    if not getattr(data, "known_divisions", False):
        return False
    return bool(data.map_partitions(_rises_strictly, meta=(None, bool)).compute().all())


def _rises_strictly(part: Any) -> bool:
    return part.index.is_monotonic_increasing and part.index.is_unique
