"""A command's output paths, checked and cleared of old drafts before any work."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from nltfast._support.atomic import remove_drafts, require_writable, same_file


def prepare_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """`outputs` are keyed by their flags."""
    taken = {path: f"the input {path}" for path in inputs}
    for flag, output in outputs.items():
        if output is None:
            continue
        require_writable(output)
        for path, role in taken.items():
            if same_file(output, path):
                raise ValueError(f"{flag} {output} would replace {role}. Choose another path.")
        taken[output] = f"the file of {flag}"
        remove_drafts(output)
