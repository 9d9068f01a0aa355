"""`predict` and `transform`, which write a row for each row that they read."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nltfast import Model, load
from nltfast._algebra.exponents import choose_terms
from nltfast._cli import options
from nltfast._cli.outputs import prepare_outputs
from nltfast._cli.writers import OutputColumns, csv_writer, file_writer
from nltfast._learn.transform import Monomials
from nltfast._model.fitted import Schema
from nltfast._model.scoring import predictions
from nltfast._passes.mapping import stream_rows
from nltfast._passes.runner import Execution
from nltfast._sources.source import open_reader


@click.command()
@click.argument("model", type=options.FILE)
@options.output("A .csv, .npy or .parquet file. By default, CSV on stdout.")
@options.reading(needs_target=False)
@options.running
def predict(model: Path, data: Sequence[str], output: Path | None, **flags: Any) -> None:
    """Score each row of DATA with a saved model.

    Columns are matched by name where the model and DATA both have names.
    """
    loaded = load(model)
    if not isinstance(loaded, Model):
        raise ValueError(f"{model} is a summary, not a model. Solve it with nltfast.fit_linreg.")
    fitted, reader = loaded._fitted, open_reader(options.open_data(data, flags))
    schema = fitted.schema
    if not (schema.names and reader.names) and reader.width > schema.width:
        raise ValueError(
            f"The data has {reader.width} columns, but the model takes {schema.width}. Choose "
            "them with --features, or leave the target out with --target."
        )
    reader = schema.matched(reader, with_target=False)
    prepare_outputs({"-o": output}, [model, *reader.paths])
    function = predictions(fitted, reader.drops_missing)
    columns = OutputColumns(
        _prediction_names(schema), function.shape, function.dtype, fitted.classes
    )
    with (
        file_writer(output, columns) if output else csv_writer(sys.stdout.buffer, columns) as write
    ):
        stream_rows(reader, function, Execution(flags["threads"], flags["progress"]), write)


def _prediction_names(schema: Schema) -> list[str]:
    if not schema.target_shape:
        return ["prediction"]
    return [f"prediction_{name}" for name in schema.target_names or range(*schema.target_shape)]


@click.command()
@options.degree("The degree.", required=True)
@options.output("A .csv, .npy or .parquet file.", required=True)
@options.reading(needs_target=False)
@options.running
def transform(data: Sequence[str], Q: int, output: Path, **flags: Any) -> None:
    """Write every monomial up to degree Q of each row of DATA."""
    reader = open_reader(options.open_data(data, flags)).select(None, with_target=False)
    prepare_outputs({"-o": output}, reader.paths)
    terms, inputs = choose_terms(reader.width, Q, None), Schema.of(reader).inputs
    function = Monomials(terms, float)
    function.remedy = "Lower Q, or use fewer columns."
    names = [terms.name(term, inputs) for term in range(terms.D)]
    with file_writer(output, OutputColumns(names, function.shape, function.dtype)) as write:
        stream_rows(reader, function, Execution(flags["threads"], flags["progress"]), write)
