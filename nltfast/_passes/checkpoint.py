"""A checkpoint: the results of the passes that are done, and the part of the one under way.

A learner is a deterministic function of its passes, so resuming runs it again from the top while
the stored results stand in for the data. Each is keyed by all that its pass depended on; one that
no longer matches, as after an upgrade, is computed afresh.
"""

import dataclasses
import glob
import hashlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nltfast._algebra.terms import AllTerms, Terms
from nltfast._passes.job import Tally
from nltfast._support.archive import read_archive, write_archive
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike

Stack = list[tuple[int, Tally]]


def digest(value: Any) -> str:
    return hashlib.sha256(b"\0".join(_content(value))).hexdigest()


def _content(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield repr((value.dtype.str, value.shape)).encode() + value.tobytes()
    elif isinstance(value, Terms):
        yield from _content(
            (value.d, value.Q) if isinstance(value, AllTerms) else value.table[value.listed]
        )
    elif dataclasses.is_dataclass(value):
        yield type(value).__name__.encode()
        yield from _content(
            [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
        )
    elif isinstance(value, tuple | list):
        yield b"%d items" % len(value)
        for item in value:
            yield from _content(item)
    else:
        yield repr(value.item() if isinstance(value, np.generic) else value).encode()


def _flatten(state: Any) -> list[Array]:
    if isinstance(state, tuple):
        return [array for member in state for array in _flatten(member)]
    return [] if state is None else [np.asarray(state)]


def _rebuild(kind: Any, arrays: Iterator[Array]) -> Any:
    if not hasattr(kind, "_fields"):
        return next(arrays)
    return kind(*(_rebuild(member, arrays) for member in kind.__annotations__.values()))


class Checkpoint:
    def __init__(
        self, path: PathLike, every: float, data: Mapping[str, str], options: Mapping[str, Any]
    ) -> None:
        self._path, self._every = Path(path), every
        self._identity = {"data": dict(data), "options": {k: digest(v) for k, v in options.items()}}
        # For each pass, the stack of its merge tree: (leaves, rows, missing, arrays).
        self._passes: dict[str, list[tuple[int, int, int, list[Array]]]] = {}
        self._finished: set[str] = set()
        self._saved_at = time.monotonic()
        if self._path.exists():
            self._resume()
        else:
            self.save()

    def _resume(self) -> None:
        header, arrays = read_archive(self._path, "checkpoint")
        for part, now in self._identity.items():
            then = header[part]
            # An option that a later release adds has no say over an earlier checkpoint.
            names = then.keys() | now.keys() if part == "data" else then.keys()
            if changed := sorted(name for name in names if then.get(name) != now.get(name)):
                raise ValueError(
                    f"The checkpoint {self._path} was made with other {part}. Changed: "
                    f"{', '.join(changed[:8])}. Repeat the original call, or delete the file."
                )
        self._finished = set(header["finished"])
        for key, stack in header["passes"].items():
            self._passes[key] = [
                (leaves, rows, missing, [arrays[f"{key}.{level}.{i}"] for i in range(count)])
                for level, (leaves, rows, missing, count) in enumerate(stack)
            ]

    def recall(self, key: str, kind: type) -> tuple[Stack, bool]:
        """What is known of a pass, and whether that is all of it."""
        stack = [
            (leaves, Tally(_rebuild(kind, iter(arrays)) if arrays else None, rows, missing))
            for leaves, rows, missing, arrays in self._passes.get(key, [])
        ]
        return stack, key in self._finished

    def record(self, key: str, stack: Stack, *, finished: bool = False) -> None:
        self._passes[key] = [(n, t.rows, t.missing, _flatten(t.state)) for n, t in stack]
        if finished:
            self._finished.add(key)
        if time.monotonic() - self._saved_at >= self._every:
            self.save()

    def save(self) -> None:
        passes, arrays = {}, {}
        for key, stack in self._passes.items():
            passes[key] = [(*counts, len(state)) for *counts, state in stack]
            for level, (*_, state) in enumerate(stack):
                arrays.update({f"{key}.{level}.{i}": array for i, array in enumerate(state)})
        header = {**self._identity, "passes": passes, "finished": sorted(self._finished)}
        write_archive(self._path, "checkpoint", header, arrays)
        self._saved_at = time.monotonic()

    def abandon(self, *, interrupted: bool) -> None:
        """Keep the work so far. With none done, nothing should stand in a corrected call's way."""
        if not self._passes:
            self.remove()
        elif interrupted:
            self.save()

    def remove(self) -> None:
        """Once the job is done, tomorrow's data may use the same path."""
        drafts = self._path.parent.glob(f".{glob.escape(self._path.name)}.*.part")
        for path in (self._path, *drafts):
            path.unlink(missing_ok=True)
