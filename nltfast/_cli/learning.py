"""`fit`, `sweep` and `show`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from nltfast import Groups, Model, Sweep, load, sweep_Q
from nltfast._cli import maps, options, reports, summaries
from nltfast._cli.cluster import placement
from nltfast._cli.outputs import prepare_outputs
from nltfast._learn import driver
from nltfast._learn.class_weight import ClassWeight
from nltfast._learn.learners import LEARNERS, options_of
from nltfast._model.fit_statistics import COVARIANCES
from nltfast._passes.checkpoint import held_until_saved
from nltfast._passes.runner import Execution
from nltfast._sources.source import open_reader
from nltfast._support.atomic import atomic_write
from nltfast._support.errors import import_extra


def _weights_by_label(_context: Any, _flag: Any, given: Sequence[str]) -> ClassWeight:
    if given in ((), ("balanced",)):
        return given[0] if given else None
    weights = {}
    for label, equals, weight in (text.rpartition("=") for text in given):
        if not equals or label in weights:
            raise click.BadParameter("give either 'balanced', or LABEL=WEIGHT once for each label.")
        weights[label] = click.FLOAT(weight)
    return weights


def _bounds_by_term(_context: Any, _flag: Any, given: Sequence[str]) -> dict[str, Any] | None:
    bounds = {}
    for term, _, ends in (text.rpartition("=") for text in given):
        if not term or term in bounds or ends.count(":") != 1:
            raise click.BadParameter("give TERM=LOW:HIGH once for each term. An end may be empty.")
        bounds[term] = [click.FLOAT(end) if end else None for end in ends.split(":")]
    return bounds or None


_class_weight = click.option(
    "--class-weight",
    multiple=True,
    callback=_weights_by_label,
    metavar="balanced|LABEL=W",
    help="Weigh the classes equally, or the rows of one label by W; repeat that for several.",
)


@click.command()
@options.degree("The degree, by default 1. For --learner sparse, the highest, by default any.")
@options.output("Save the model here.")
@options.reading(needs_target=True, takes_summaries=True)
@click.option(
    "--alpha", type=click.FloatRange(0), default=0.0, metavar="A", help="The ridge penalty."
)
@click.option("--l1", type=click.FloatRange(0), metavar="L", help="The lasso's penalty.")
@click.option(
    "--bounds",
    multiple=True,
    callback=_bounds_by_term,
    metavar="TERM=LOW:HIGH",
    help="Limits on a term's weight, as in area=0: or 1=0:0. Repeat it for several.",
)
@click.option("--sigma", metavar="COLUMN", help="The column of each row's known error in y.")
@click.option(
    "--cov",
    type=click.Choice(COVARIANCES),
    default="classical",
    help="With HC1 or HC3, standard errors allow for noise that differs among rows.",
)
@options.learning
@_class_weight
@options.sparse
@click.option("--plot", type=options.FILE, help="Draw a sparse fit's rounds: .png, .svg or .pdf.")
def fit(
    data: Sequence[str],
    output: Path | None,
    learner: str,
    sigma: str | None,
    cov: str,
    plot: Path | None,
    checkpoint: Path | None,
    scheduler: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Fit a polynomial of degree Q to DATA, which without --target are summaries."""
    _refuse_foreign_flags(learner, {**flags, "alpha": flags["alpha"] or None})
    own, grows = _given(flags, "Q", *options_of(learner)), LEARNERS[learner][1].chooses_terms
    own.pop("maps", None)
    if not flags["target"]:
        paths = summaries.summary_paths(data)
        summaries.refuse_flags_for_rows()
        prepare_outputs({"-o": output}, paths)
        missing = (*flags["missing"], "error")[0]
        model = driver.fit(learner, summaries.added(paths), missing=missing, **own)
        if output:
            model.save(output)
        return _print_model(model, as_json)
    for name, value in (("plot", plot), ("cv", flags["cv"]), ("groups", flags["groups"])):
        if value and not grows:
            raise click.UsageError(f"--{name} needs --learner sparse, or the command sweep.")
    draw = _plotter(plot, "growth") if plot else None
    if sigma and flags["weight"]:
        raise click.UsageError("With --sigma each row counts once, so leave out --weight.")
    source = options.open_data(data, {**flags, "weight": sigma or flags["weight"]})
    own |= {"sigma": "weight" if sigma else None, "cov": cov}
    prepare_outputs(
        {"--checkpoint": checkpoint, "-o": output, "--plot": plot}, open_reader(source).paths
    )
    with placement(scheduler) as place, held_until_saved(checkpoint) as held:
        own |= _given(flags, *Execution._fields) | maps.keywords(flags, grows)
        model = driver.fit(learner, place(source), checkpoint=held, **own)
        if output:
            model.save(output)
        if draw:
            draw(model)
    return _print_model(model, as_json)


def _print_model(model: Model, as_json: bool) -> None:
    click.echo(reports.to_json(reports.model_facts(model)) if as_json else reports.outline(model))


def _folds(text: str) -> int | str:
    if text != "loo" and not (text.isdecimal() and int(text) >= 2):
        raise ValueError(f"{text!r} is neither a count of 2 or more folds nor 'loo'.")
    return text if text == "loo" else int(text)


@click.command()
@options.degree("Try the degrees from 0 to this.", default=5)
@options.output("Save the best model here.")
@options.reading(needs_target=True)
@click.option(
    "--alpha",
    "alphas",
    type=click.FloatRange(0),
    multiple=True,
    default=[0.0],
    metavar="A",
    help="A penalty to try; repeat it for several.",
)
@click.option(
    "--l1",
    "l1s",
    type=click.FloatRange(0),
    multiple=True,
    default=[0.0],
    metavar="L",
    help="Likewise, a penalty of the lasso.",
)
@click.option("--cv", type=_folds, metavar="K|loo", help="5 folds by default, or leave-one-out.")
@options.groups
@click.option("--validation", metavar="DATA", multiple=True, help="Measure on these rows instead.")
@click.option("--plot", type=options.FILE, help="Draw the errors in this .png, .svg or .pdf.")
@click.option(
    "--metric",
    type=click.Choice(["error", "loss"]),
    help="Judge a classifier by its error rate, or by its mean loss.",
)
@options.learning
@_class_weight
def sweep(
    data: Sequence[str],
    Q: int,
    output: Path | None,
    validation: Sequence[str],
    plot: Path | None,
    checkpoint: Path | None,
    scheduler: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Measure each degree up to Q on held-out rows, and choose one."""
    _refuse_foreign_flags(
        flags["learner"],
        {**flags, **{name: any(flags[f"{name}s"]) or None for name in ("alpha", "l1")}},
    )
    own = options_of(flags["learner"])
    if validation and (flags["cv"] or flags["groups"]):
        raise click.UsageError("--validation replaces --cv and --groups. Give it or them.")
    draw = _plotter(plot, "sweep") if plot else None
    source = options.open_data(data, flags)
    held_out = options.open_data(validation, flags) if validation else None
    inputs = [path for each in (source, held_out) if each for path in open_reader(each).paths]
    prepare_outputs({"--checkpoint": checkpoint, "-o": output, "--plot": plot}, inputs)
    with placement(scheduler) as place, held_until_saved(checkpoint) as held:
        result = sweep_Q(
            place(source),
            Qs=Q,
            validation=place(held_out) if held_out else None,
            checkpoint=held,
            **maps.keywords(flags),
            **_given(
                flags, "learner", "alphas", "l1s", "metric", "cv", "seed", *own, *Execution._fields
            ),
        )
        if output:
            result.best.save(output)
        if draw:
            draw(result)
    if as_json:
        click.echo(reports.to_json(reports.sweep_facts(result)))
    else:
        click.echo(f"{result}\n\n{reports.outline(result.best)}")


@click.command()
@click.argument("model", type=options.FILE)
@options.as_json
@click.option("--plot", type=options.FILE, help="Draw the columns' effects: .png, .svg or .pdf.")
def show(model: Path, as_json: bool, plot: Path | None) -> None:
    """Print a saved model: its columns by importance, its weights in full, and its equation."""
    loaded = load(model)
    if plot:
        if not isinstance(loaded, Model):
            raise click.UsageError(f"--plot draws a model, and {model} holds groups or a summary.")
        draw = _plotter(plot, "effects")
        prepare_outputs({"--plot": plot}, [model])
        draw(loaded)
    if isinstance(loaded, Model):
        text = reports.to_json(reports.model_facts(loaded)) if as_json else reports.in_full(loaded)
    else:
        names = ("keys", "term_names", "w", "E_in") if isinstance(loaded, Groups) else ("Q", "rows")
        facts = {name: getattr(loaded, name) for name in names}
        text = reports.to_json(facts) if as_json else repr(loaded)
    click.echo(text)


def _given(flags: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: flags[name] for name in names if flags.get(name) is not None}


def _refuse_foreign_flags(learner: str, flags: dict[str, Any]) -> None:
    """Those that set an option of other learners alone."""
    own = {*options_of(learner), "Q", "seed", "cv"}
    for name in _given(flags, *(name for each in LEARNERS for name in options_of(each))):
        if name not in own:
            takers = " or ".join(each for each in LEARNERS if name in options_of(each))
            raise click.UsageError(f"--{name.replace('_', '-')} needs --learner {takers}.")


def _plotter(path: Path, function: str) -> Callable[[Sweep | Model], None]:
    """Made before the work, so that a missing extra or a wrong ending costs nothing."""
    import_extra("matplotlib.figure", "plot")
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise click.UsageError(f"--plot {path} must end in .png, .svg or .pdf.")

    def draw(result: Sweep | Model) -> None:
        from matplotlib import pyplot

        from nltfast import plot

        pyplot.switch_backend("agg")
        figure = np.ravel(getattr(plot, function)(result))[0].figure
        pyplot.close(figure)
        with atomic_write(path) as file:
            figure.savefig(file, format=kind, dpi=150)

    return draw
