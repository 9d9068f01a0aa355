"""The files that a command writes. They are checked before any work, so a mistake costs nothing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

from nltfast._cli.flags import Flags, spelled
from nltfast._support.atomic import atomic_write, remove_drafts, require_writable, same_file
from nltfast._support.errors import import_extra


def prepare_outputs(flags: Flags, inputs: Iterable[Path]) -> None:
    """Also clear away their old drafts."""
    if "plot" in flags:
        import_extra("matplotlib.figure", "plot")
        if flags["plot"].suffix.lower() not in (".png", ".svg", ".pdf"):
            raise click.UsageError(f"--plot {flags['plot']} must end in .png, .svg or .pdf.")
    taken = {path: f"the input {path}" for path in inputs}
    for name in filter(flags.get, ("checkpoint", "output", "plot")):
        flag, output = spelled(name), flags[name]
        require_writable(output)
        for path, role in taken.items():
            if same_file(output, path):
                raise ValueError(f"{flag} {output} would replace {role}. Choose another path.")
        taken[output] = f"the file of {flag}"
        remove_drafts(output)


def draw(function: str, subject: Any, path: Path) -> None:
    """By that function of `nltfast.plot`."""
    from matplotlib import pyplot

    from nltfast import plot

    pyplot.switch_backend("agg")
    figure = np.ravel(getattr(plot, function)(subject))[0].figure
    pyplot.close(figure)
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
