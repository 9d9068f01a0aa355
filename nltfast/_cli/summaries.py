"""`summarize`, and the summaries that `fit` takes in place of rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import nltfast
from nltfast._cli import maps, options
from nltfast._cli.cluster import placement
from nltfast._cli.outputs import prepare_outputs
from nltfast._passes.checkpoint import held_until_saved
from nltfast._sources.files.finding import is_hidden, matching
from nltfast._sources.source import open_reader

# All other flags of `fit` are about rows, or about learners that need them.
_FOR_SUMMARIES = {
    *("data", "Q", "output", "learner", "alpha", "l1", "bounds", "repeats", "missing"),
    *("as_json", "threads", "progress"),
}


@click.command()
@options.degree("The highest degree that a fit may ask for.", default=1)
@options.output("Save the summary here.", required=True)
@options.reading(needs_target=True)
@options.repeats
@maps.option
@options.resuming
def summarize(
    data: Sequence[str], output: Path, checkpoint: Path | None, scheduler: str | None, **flags: Any
) -> None:
    """Reduce DATA to the sums that least squares needs. `fit` takes any number of summaries."""
    source = options.open_data(data, flags)
    prepare_outputs({"--checkpoint": checkpoint, "-o": output}, open_reader(source).paths)
    given = {
        name: flags[name] for name in ("Q", "repeats", "threads", "progress", "checkpoint_every")
    }
    with placement(scheduler) as place, held_until_saved(checkpoint) as held:
        summary = nltfast.summarize(place(source), checkpoint=held, **given, **maps.keywords(flags))
        summary.save(output)
    click.echo(repr(summary))


def summary_paths(data: Sequence[str]) -> list[Path]:
    """The archives that DATA stands for. It is a usage error if it stands for others."""
    paths = []
    for match in (match for entry in data for match in matching(Path(entry).expanduser())):
        inside = [path for path in match.rglob("*.npz") if not is_hidden(path.name)]
        found = inside if match.is_dir() else [match]
        if not found or not all(map(_is_archive, found)):
            raise click.UsageError(
                f"Missing option '--target'. Only summaries need none, and {match} holds none."
            )
        paths += found
    return sorted({path.resolve() for path in paths})


def _is_archive(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() == ".zip":
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".npz" or file.read(4) == b"PK\x03\x04"


def added(paths: Sequence[Path]) -> nltfast.Summary:
    """One at a time, so that memory does not grow with their number."""
    total = None
    for path in paths:
        summary = nltfast.load(path)
        if not isinstance(summary, nltfast.Summary):
            raise ValueError(f"{path} is no summary. Move it, or give a glob that leaves it out.")
        try:
            total = summary if total is None else total + summary
        except ValueError as error:
            raise ValueError(f"{path} does not add to {paths[0]}. {error}") from None
    assert total is not None
    return total


def refuse_flags_for_rows() -> None:
    context = click.get_current_context()
    if context.params["learner"] != "linreg":
        raise click.UsageError("Summaries serve only --learner linreg. Fit the rows themselves.")
    for flag in context.command.params:
        is_given = context.get_parameter_source(str(flag.name)) is ParameterSource.COMMANDLINE
        if is_given and flag.name not in _FOR_SUMMARIES:
            raise click.UsageError(
                f"{flag.opts[0]} is for a fit of rows, and DATA holds summaries. Leave it out."
            )
