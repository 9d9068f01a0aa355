"""The check of a command's output paths, before any work."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from nltfast._support.atomic import followed, require_writable


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """`outputs` are keyed by their flags."""
    taken = {path: f"the input {path}" for path in inputs}
    for flag, output in outputs.items():
        if output is None:
            continue
        require_writable(output)
        for path, role in taken.items():
            if _same_file(output, path):
                raise ValueError(f"{flag} {output} would replace {role}. Choose another path.")
        taken[output] = f"the file of {flag}"


def _same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else followed(a) == followed(b)
