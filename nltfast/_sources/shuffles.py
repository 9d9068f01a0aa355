"""Dask's shuffles, which leave the rows of a partition in another order each time they run."""

from collections.abc import Mapping
from typing import Any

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


def require_paired_rows(given: Mapping[str, Any]) -> None:
    """Shuffled rows pair only with rows from the same run of the same shuffle."""
    shuffles = {
        role: shuffles_in(data) if library_of(data) == "dask" else set()
        for role, data in given.items()
    }
    for role, own in shuffles.items():
        if not own:
            continue
        apart = [o for o in given if shuffles[o] != own and not _is_constant(given[o], o)]
        if apart and not _is_in_index_order(given[role]):
            raise ValueError(
                f"{role} comes from a Dask merge, sort or shuffle, whose rows may come in another "
                f"order each time, so they cannot be paired with those of {apart[0]}. Make both "
                "columns of one Dask frame, and pass nltfast.scan(frame, target=..., weight=...); "
                "or persist() the frame, and take both from the result."
            )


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
