"""`demo`."""

import time

import click

from nltfast import Model, fit_linreg, fit_pocket, price, sweep_Q
from nltfast._support.memory import format_bytes
from nltfast.datasets import make_conic, make_surface

_POINTS, _NOISE, _FEW_POINTS = 2000, 0.05, 100
_ROWS, _DEGREE, _DEVIATION = 3_000_000, 6, 0.5


@click.command()
def demo() -> None:
    """Learn a circle, choose the degree, and fit millions of rows."""
    click.echo("The first run compiles the kernels, which later runs find on disk.\n")
    X, y = make_conic("circle", _POINTS, noise=_NOISE, seed=0)
    click.echo(
        f"1. A circle divides {_POINTS:,} points, and {_NOISE:.0%} of the labels are flipped. "
        "The pocket algorithm learns:\n"
    )
    line, conic = fit_pocket(X, y, 1), fit_pocket(X, y, 2)
    click.echo(f"{'Q=1, a line':<36}Q=2, a conic")
    click.echo(f"{f'E_in = {line.E_in:.1%}':<36}E_in = {conic.E_in:.1%}")
    for left, right in zip(_picture(line), _picture(conic), strict=True):
        click.echo(f"{left:<36}{right}")

    click.echo(
        f"\n2. On {_FEW_POINTS} of the points, high degrees overfit. The error on the fitted rows, "
        "E_in, gets lower,\nbut the error on held-out rows, E_val, rises again. D counts the "
        "terms.\n"
    )
    click.echo(sweep_Q(X[:_FEW_POINTS], y[:_FEW_POINTS], [1, 2, 4, 6, 8, 10], classify=True))

    click.echo(f"\n3. Least squares at Q={_DEGREE} on {_ROWS:,} rows in raw physical units:\n")
    X, y = make_surface(_ROWS, noise=_DEVIATION, seed=0)
    fit_linreg(X[:100_000], y[:100_000], _DEGREE)  # Keeps the compiler out of the timing.
    start = time.perf_counter()
    model = fit_linreg(X, y, _DEGREE)
    seconds, cost = time.perf_counter() - start, price(X.shape[1], _DEGREE, _ROWS)
    click.echo(
        f"Fitted {cost.D} terms in {seconds:.2f} s. E_in = {model.E_in:.4f}, and the noise alone "
        f"gives {_DEVIATION**2}.\nThe matrix would have needed "
        f"{format_bytes(cost.matrix_bytes or 0)} of memory. It was never built."
    )


def _picture(model: Model, height: int = 13, width: int = 29) -> list[str]:
    """The square [-1, 1]², with # where the model says +1."""
    across = [2 * i / (width - 1) - 1 for i in range(width)]
    down = [1 - 2 * i / (height - 1) for i in range(height)]
    labels = model.predict([(u, v) for v in down for u in across]).reshape(height, width)
    return ["".join("#" if label > 0 else "." for label in row) for row in labels]
