"""A progress bar on stderr, which by default appears once the work has proved slow."""

import sys
import time
from typing import Any

_SLOW_SECONDS = 2.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    def __init__(self, show: bool | None) -> None:
        self._show = show
        self._from = time.monotonic() + _SLOW_SECONDS
        self._bar: Any = None
        self._label, self._unit, self._done = "", "", 0
        self._total: int | None = None

    @property
    def is_due(self) -> bool:
        if self._show is None and time.monotonic() >= self._from:
            self._show = _is_watched()
        return bool(self._show)

    def begin(self, label: str, total: int | None, unit: str = "rows") -> None:
        self._label, self._total, self._done, self._unit = label, total, 0, f" {unit}"
        if self._bar is not None:
            self._bar.total, self._bar.unit = total, self._unit
            self._bar.set_description(label, refresh=False)
            self._bar.reset()

    def advance(self, rows: int) -> None:
        self._done += rows
        if self._bar is not None:
            self._bar.update(rows)
        elif self.is_due:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                unit=self._unit,
                unit_scale=True,
                leave=False,
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
