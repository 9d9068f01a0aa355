"""`predict` and `transform`, which write a row for each row that they read."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from nltfast import Groups, Model, load
from nltfast._algebra.exponents import choose_terms
from nltfast._algebra.shapley import Shapley
from nltfast._cli import options
from nltfast._cli.outputs import prepare_outputs
from nltfast._cli.writers import OutputColumns, csv_writer, file_writer
from nltfast._learn.transform import Monomials
from nltfast._model.explanation import Contributions, explained_columns
from nltfast._model.fitted import Fitted, Schema
from nltfast._model.intervals import KINDS, intervals
from nltfast._model.scoring import Probabilities, Values, predictions
from nltfast._passes.mapping import stream_rows
from nltfast._passes.runner import Execution
from nltfast._sources.blocks import Block
from nltfast._sources.source import open_reader
from nltfast._support.arrays import Array


def load_model(path: Path) -> Model:
    loaded = load(path)
    if isinstance(loaded, Groups):
        raise ValueError(
            f"{path} holds groups, not a model. In Python, save one of them by its key."
        )
    if not isinstance(loaded, Model):
        raise ValueError(f"{path} is a summary, not a model. Solve it with nltfast fit.")
    return loaded


@click.command()
@click.argument("model", type=options.FILE)
@options.output("A .csv, .npy or .parquet file. By default, CSV on stdout.")
@click.option("--proba", is_flag=True, help="Write each class's probability in place of the label.")
@click.option(
    "--interval",
    "level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="LEVEL",
    help="Also write the ends between which a new y falls with this probability, such as 0.95.",
)
@click.option(
    "--kind",
    type=click.Choice(KINDS),
    help="What --interval is for: a new y, which is the default, or the mean of y.",
)
@click.option(
    "--explain", is_flag=True, help="Also write the score's base, and each column's contribution."
)
@click.option(
    "--keep",
    metavar="A,B,...",
    multiple=True,
    help="Copy these columns, such as an ID, as they are written.",
)
@options.reading(needs_target=False)
@options.running
def predict(
    model: Path,
    data: Sequence[str],
    output: Path | None,
    proba: bool,
    level: float | None,
    kind: str | None,
    explain: bool,
    **flags: Any,
) -> None:
    """Score each row of DATA with a saved model.

    Columns are matched by name where the model and DATA both have names.
    """
    if proba and level:
        raise click.UsageError("--proba is for a classifier and --interval for a regression.")
    if explain and (proba or level):
        raise click.UsageError("--explain writes the score. Run --proba or --interval by itself.")
    if kind and not level:
        raise click.UsageError("--kind needs --interval.")
    loaded = load_model(model)
    if level and loaded.classes is not None:
        raise click.UsageError("--interval is for a regression. For a classifier, use --proba.")
    if "indicate" in flags["missing"]:
        # Only a fit learns to fill gaps. Where it did not, their rows score as missing.
        flags["missing"] = ("drop",)
    fitted, reader = loaded._fitted, open_reader(options.open_data(data, flags))
    schema, keep = fitted.schema, options.listed(flags["keep"])
    kept = reader.kept(keep) if keep else None  # type: ignore[attr-defined]
    if keep and not (schema.names and reader.names) and reader.width > schema.width:
        reader = open_reader(options.open_data(data, flags, also_excluded=keep))
    if not (schema.names and reader.names) and reader.width > schema.width:
        raise ValueError(
            f"The data has {reader.width} columns, but the model takes {schema.width}. Choose "
            "them with --features, or leave the target out with --target."
        )
    reader = fitted.matched(reader, with_target=False)
    prepare_outputs({"-o": output}, [model, *reader.paths])
    if explain:
        function, columns = _explanations(loaded, explained_columns(loaded._background, reader))
    else:
        function, columns = _what_to_write(
            loaded, proba, level, kind or "new", reader.drops_missing
        )
    columns = columns.beside(kept)
    with (
        file_writer(output, columns) if output else csv_writer(sys.stdout.buffer, columns) as write
    ):
        stream_rows(reader, function, Execution(flags["threads"], flags["progress"]), write)


def _what_to_write(
    model: Model, proba: bool, level: float | None, kind: str, may_be_missing: bool
) -> tuple[Values, OutputColumns]:
    fitted, labels = model._fitted, None
    function: Values
    if proba:
        function = Probabilities(fitted)
        names = [f"probability_{label}" for label in np.asarray(fitted.classes).astype(str)]
    elif level:
        function = _WithInterval(intervals(model._with_covariance, level, kind))
        names = _for_each_target(fitted.schema, "prediction", "low", "high")
    else:
        function, labels = predictions(fitted, may_be_missing), fitted.classes
        names = _for_each_target(fitted.schema, "prediction") if labels is None else ["prediction"]
    return function, OutputColumns(names, function.shape, function.dtype, labels)


class _WithInterval(Values):
    """For each target, the prediction and then the two ends."""

    takes_csr = False

    def __init__(self, ends: Values) -> None:
        super().__init__(ends.fitted)
        self._ends, self.shape = ends, (3 * self.fitted.schema.targets,)

    @property
    def cost(self) -> int:
        return self._ends.cost

    def compute(self, block: Block, values: Array) -> Array:
        middle = self.fitted.loss.inverse_link(values)[..., None]
        return np.concatenate([middle, self._ends.compute(block, values)], axis=-1)


def _explanations(model: Model, columns: tuple[str, ...]) -> tuple[Values, OutputColumns]:
    fitted, background = model._fitted, model._background
    background.known_means("Fit it again, or in Python give explain a background.")
    leading = ["score"]
    if fitted.classes is None:
        leading = ["prediction"] if fitted.loss.link.name == "identity" else ["prediction", "score"]
    contributions = (f"contribution_{column}" for column in columns)
    kinds = [*leading, "base", *contributions]
    function = _WithContributions(fitted, background.shapley, len(columns), len(kinds))
    names = _for_each_target(fitted.schema, *kinds)
    return function, OutputColumns(names, function.shape, function.dtype)


class _WithContributions(Contributions):
    """For each target: the prediction if it is not the score, that, the base, and the values."""

    def __init__(self, fitted: Fitted, shapley: Shapley, columns: int, width: int) -> None:
        super().__init__(fitted, shapley, columns)
        self._columns, self.shape = columns, (width * fitted.schema.targets,)

    def write(self, X: Array, offset: Array | None, scores: Array, out: Array) -> None:
        values = np.empty((len(X), self._columns, scores.shape[1]))
        super().write(X, offset, scores, values)
        table = out.reshape(len(X), scores.shape[1], -1)
        if table.shape[2] > 2 + self._columns:
            table[..., 0] = self.fitted.loss.inverse_link(scores)
            table = table[..., 1:]
        table[..., 0], table[..., 1], table[..., 2:] = scores, self.shapley.base, values.mT


def _for_each_target(schema: Schema, *kinds: str) -> list[str]:
    if not schema.target_shape:
        return list(kinds)
    targets = schema.target_names or range(*schema.target_shape)
    return [f"{kind}_{target}" for target in targets for kind in kinds]


@click.command()
@options.degree("The degree.", required=True)
@options.output("A .csv, .npy or .parquet file.", required=True)
@options.reading(needs_target=False)
@options.running
def transform(data: Sequence[str], Q: int, output: Path, **flags: Any) -> None:
    """Write every monomial up to degree Q of each row of DATA."""
    if "indicate" in flags["missing"]:
        raise click.UsageError("Only a fit can indicate gaps. Use --missing drop to write NaN.")
    reader = open_reader(options.open_data(data, flags)).select(None, with_target=False)
    prepare_outputs({"-o": output}, reader.paths)
    terms, inputs = choose_terms(reader.width, Q, None), Schema.of(reader).inputs
    function = Monomials(terms, float)
    function.remedy = "Lower Q, or use fewer columns."
    names = [terms.name(term, inputs) for term in range(terms.D)]
    with file_writer(output, OutputColumns(names, function.shape, function.dtype)) as write:
        stream_rows(reader, function, Execution(flags["threads"], flags["progress"]), write)
