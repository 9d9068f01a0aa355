"""A checkpoint: the results of the passes that are done, and the part of the one under way.

A learner is a deterministic function of its passes, so resuming runs it again from the top while
the stored results stand in for the data. Each is keyed by all that its pass depended on; one that
no longer matches, as after an upgrade, is computed afresh.
"""

import dataclasses
import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, get_origin

import numpy as np

from nltfast._passes.job import Tally
from nltfast._passes.subsample import Subsample
from nltfast._support.archive import read_archive, write_archive
from nltfast._support.arrays import Array
from nltfast._support.atomic import PathLike, followed, remove_drafts

Stack = list[tuple[int, Tally]]


def digest(value: Any) -> str:
    return hashlib.sha256(b"\0".join(_content(value))).hexdigest()


def _content(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield repr((value.dtype.str, value.shape)).encode() + value.tobytes()
    elif hasattr(value, "identity"):
        yield from _content(value.identity)
    elif dataclasses.is_dataclass(value):
        yield type(value).__name__.encode()
        yield from _content(
            [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
        )
    elif isinstance(value, dict):
        yield from _content(list(value.items()))
    elif isinstance(value, tuple | list):
        yield b"%d items" % len(value)
        for item in value:
            yield from _content(item)
    else:
        yield repr(value.item() if isinstance(value, np.generic) else value).encode()


def _flatten(state: Any) -> list[Array]:
    if isinstance(state, dict):
        return [np.array(list(state), str), *state.values()]
    if isinstance(state, tuple):
        return [array for member in state for array in _flatten(member)]
    return [] if state is None else [np.asarray(state)]


def _rebuild(kind: Any, arrays: Iterator[Array]) -> Any:
    if get_origin(kind) is Mapping:
        return {name: next(arrays) for name in next(arrays).tolist()}
    if not hasattr(kind, "_fields"):
        return next(arrays)
    return kind(*(_rebuild(member, arrays) for member in kind.__annotations__.values()))


def _tally(kind: type, rows: int, missing: int, arrays: list[Array]) -> Tally:
    """The arrays are those of the result, and then those of any subsample."""
    left = iter(arrays)
    state = _rebuild(kind, left) if arrays else None
    subsample = list(left)
    return Tally(state, rows, missing, Subsample(*subsample) if subsample else None)


class _Pass(NamedTuple):
    stack: list[tuple[int, int, int, list[Array]]]
    """That of its merge tree: (leaves, rows, missing, arrays)."""
    finished: bool


class Checkpoint:
    def __init__(
        self, path: PathLike, every: float, data: Mapping[str, str], options: Mapping[str, Any]
    ) -> None:
        self._path, self._every = followed(path), every
        self._holder = path if isinstance(path, HeldPath) else None
        self._identity = {"data": dict(data), "options": {k: digest(v) for k, v in options.items()}}
        # One entry for each pass, so that Ctrl-C never finds it half updated.
        self._passes: dict[str, _Pass] = {}
        self._work_on_disk = False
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
            changed = sorted(name for name in names if then.get(name) != now.get(name))
            if changed:
                raise ValueError(
                    f"The checkpoint {self._path} was made with other {part}. Changed: "
                    f"{', '.join(changed[:8])}. Repeat the original call, or delete the file."
                )
        finished = set(header["finished"])
        for key, stored in header["passes"].items():
            stack = [
                (leaves, rows, missing, [arrays[f"{key}.{level}.{i}"] for i in range(count)])
                for level, (leaves, rows, missing, count) in enumerate(stored)
            ]
            self._passes[key] = _Pass(stack, key in finished)
        self._work_on_disk = bool(self._passes)

    def recall(self, key: str, kind: type) -> tuple[Stack, bool]:
        """What is known of a pass, and whether that is all of it."""
        stored, finished = self._passes.get(key, _Pass([], False))
        return [(each[0], _tally(kind, *each[1:])) for each in stored], finished

    def record(self, key: str, stack: Stack, *, finished: bool = False) -> None:
        stored = [
            (leaves, t.rows, t.missing, _flatten((t.state, t.subsample))) for leaves, t in stack
        ]
        self._passes[key] = _Pass(stored, finished)
        if time.monotonic() - self._saved_at >= self._every:
            self.save()

    def save(self) -> None:
        passes, arrays = {}, {}
        for key, (stack, _) in self._passes.items():
            passes[key] = [(*counts, len(state)) for *counts, state in stack]
            for level, (*_, state) in enumerate(stack):
                arrays.update({f"{key}.{level}.{i}": array for i, array in enumerate(state)})
        finished = [key for key, each in self._passes.items() if each.finished]
        header = {**self._identity, "passes": passes, "finished": finished}
        write_archive(self._path, "checkpoint", header, arrays)
        self._saved_at, self._work_on_disk = time.monotonic(), bool(passes)

    def abandon(self, error: BaseException) -> None:
        """Keep the work so far, unless the input is at fault: a corrected call cannot use it."""
        if not isinstance(error, ValueError):
            with suppress(OSError):  # The first error is the one to report.
                self.save()
        if not self._work_on_disk:
            self.remove()

    def finish(self) -> None:
        if self._holder is None:
            self.remove()
        else:
            self._holder.finished = self

    def remove(self) -> None:
        """Once the job is done, tomorrow's data may use the same path."""
        remove_drafts(self._path)
        self._path.unlink(missing_ok=True)


@dataclasses.dataclass
class HeldPath:
    """A checkpoint's path, whose file outlives the fit."""

    path: PathLike
    finished: Checkpoint | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)


@contextmanager
def held_until_saved(path: PathLike | None) -> Iterator[PathLike | None]:
    """For a block that fits and then writes the result: a failed write loses no pass."""
    held = None if path is None else HeldPath(path)
    try:
        yield held
    except BaseException as error:
        if held and held.finished:
            held.finished.abandon(error)
        raise
    if held and held.finished:
        held.finished.remove()
