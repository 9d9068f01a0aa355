"""`demo`."""

import itertools
import os
import time
from pathlib import Path

import click
import numpy as np

from nltfast import Explanation, Model, fit_linreg, fit_pocket, fit_sparse, price, scan, sweep_Q
from nltfast._support.arrays import Array
from nltfast._support.memory import format_bytes
from nltfast.datasets import make_conic, make_surface

_POINTS, _FLIPPED = 2000, 0.05
_ROWS, _DEGREE, _DEVIATION = 3_000_000, 6, 0.5
_FLATS, _RENT_DEVIATION = 2000, 40


@click.command()
def demo() -> None:
    """Learn a circle, fit millions of rows, and explain a table.

    With Matplotlib, it draws that explanation in a new file in the current folder.
    """
    click.echo("The first run compiles the kernels, which later runs find on disk.")
    _learn_circle()
    _fit_many_rows()
    _leave_picture(*_explain_table())


def _learn_circle() -> None:
    click.echo(
        f"\n1. A circle divides {_POINTS:,} points, with {_FLIPPED:.0%} of labels flipped.\n"
    )
    X, y = make_conic("circle", _POINTS, noise=_FLIPPED, seed=0)
    line, conic = fit_pocket(X, y, 1), fit_pocket(X, y, 2)
    click.echo(f"{f'Q=1, a line: {line.E_in:.1%} wrong':<36}Q=2, a conic: {conic.E_in:.1%} wrong")
    for left, right in zip(_regions(line), _regions(conic), strict=True):
        click.echo(f"{left:<36}{right}")
    sweep = sweep_Q(X[:100], y[:100], [1, 2, 4, 6, 8, 10], classify=True)
    click.echo(f"\nOf degrees up to 10, held-out rows say that Q={sweep.best_Q} is best.")


def _regions(model: Model, height: int = 9, width: int = 23) -> list[str]:
    """The square [-1, 1]², with # where the model says +1."""
    across, down = np.linspace(-1, 1, width), np.linspace(1, -1, height)
    labels = model.predict([(u, v) for v in down for u in across]).reshape(height, width)
    return ["".join("#" if label > 0 else "." for label in row) for row in labels]


def _fit_many_rows() -> None:
    click.echo(f"\n2. Least squares at Q={_DEGREE} on {_ROWS:,} rows in raw physical units.\n")
    X, y = make_surface(_ROWS, noise=_DEVIATION, seed=0)
    fit_linreg(X[:100_000], y[:100_000], _DEGREE)  # Keeps the compiler out of the timing.
    start = time.perf_counter()
    model = fit_linreg(X, y, _DEGREE)
    seconds, cost = time.perf_counter() - start, price(X.shape[1], _DEGREE, _ROWS)
    click.echo(
        f"Fitted {cost.D} terms in {seconds:.2f} s. The error is {model.E_in**0.5:.3f}, and the "
        f"noise alone gives {_DEVIATION}.\nThe matrix would have needed "
        f"{format_bytes(cost.matrix_bytes or 0)} of memory. It was never built."
    )


def _explain_table() -> tuple[Model, Explanation]:
    click.echo(f"\n3. The rents of {_FLATS:,} made-up flats, from a table with text and gaps.\n")
    model = fit_sparse(scan(_some_flats(seed=0), target="rent"))
    flats = scan(_some_flats(seed=1), target="rent")
    click.echo(
        f"On new flats the error is {model.error(flats) ** 0.5:.0f}, and the noise alone "
        f"gives {_RENT_DEVIATION}. The reasons for the first:\n"
    )
    explanation = model.explain(flats)
    click.echo(explanation[0])
    return model, explanation


def _some_flats(seed: int) -> dict[str, Array]:
    """Each district has its price of a square metre. Old flats and new ones cost more."""
    random = np.random.default_rng(seed)
    area = random.lognormal(4, 0.3, _FLATS).round()
    district = random.choice(["centre", "harbour", "hills"], _FLATS)
    built = random.integers(1880, 2025, _FLATS)
    floor = random.integers(0, 9, _FLATS)
    rents = area * np.select([district == "centre", district == "harbour"], [17, 14], 11)
    rents += 150 * (built < 1920) + 8 * np.maximum(built - 1990, 0) + 15 * floor
    rents += random.normal(0, _RENT_DEVIATION, _FLATS)
    known_floor = np.where(random.random(_FLATS) < 0.05, np.nan, floor)
    return {"area": area, "district": district, "built": built, "floor": known_floor, "rent": rents}


def _leave_picture(model: Model, explanation: Explanation) -> None:
    try:
        from matplotlib.figure import Figure

        from nltfast import plot
    except ImportError:
        click.echo("\nWith the 'plot' extra, the demo also draws this.")
        return
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    figure.suptitle("The reasons for one flat's rent, and what three columns do to all rents")
    halves = figure.add_gridspec(2)
    above, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    plot.explanation(explanation, 0, ax=above.subplots())
    plot.effects(model, ["area", "built", "district"], axes=below.subplots(1, 3))
    names = (f"nltfast-demo-{k}.png" if k > 1 else "nltfast-demo.png" for k in itertools.count(1))
    path = Path(next(itertools.filterfalse(os.path.lexists, names))).absolute()
    try:
        with path.open("xb") as file:
            figure.savefig(file, format="png")
        click.echo(f"\nThe picture is in {path}")
    except OSError as error:
        click.echo(f"\nThere is no picture: {error.strerror}. Run the demo in another folder.")
