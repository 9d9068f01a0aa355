"""The sparse fit: terms are grown on a bounded sample, and take their weights from all rows."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nltfast._algebra.cholesky import factorize
from nltfast._algebra.conformal import ResidualQuantiles
from nltfast._algebra.recurrence_basis import RecurrenceBasis
from nltfast._algebra.systems import Triangle
from nltfast._algebra.terms import ChosenTerms, Terms
from nltfast._design.design import Design, require_gram_memory
from nltfast._losses import Loss
from nltfast._passes.sample import Rows, SampleRows, thinned
from nltfast._solvers import growth
from nltfast._solvers.doubts import TOLERATED, few_digits
from nltfast._solvers.solver import Rounds, Solution, Solver, Stop
from nltfast._sources.columns import column_label, column_position
from nltfast._sources.reader import Reader
from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import one_of, whole_number
from nltfast._support.options import option, optional

# A hundred rows for each of a thousand terms choose them about as well as all rows would.
_SAMPLE_ROWS = 100_000
# Wide data gets fewer, but enough to hold some out.
_SAMPLE_BYTES, _FEWEST_SAMPLE_ROWS = 64 << 20, 5000
# Of the arithmetic in `growth`, for checkpoints. Raise it with any change to a task's result.
_GROWTH_VERSION = 2
MAPS = ("auto", "rank", "clip")


def _checked_maps(name: str, maps: Any) -> Any:
    if isinstance(maps, Mapping):
        return {key: _checked_map(f"{name}[{key!r}]", kind) for key, kind in maps.items()}
    return _checked_map(name, maps)


_checked_map = optional(functools.partial(one_of, choices=MAPS))


@dataclass(frozen=True, eq=False)
class Sparse(Solver):
    Q: int | None = option(None, optional(whole_number))
    basis: str = option("orthonormal", one_of, ("orthonormal", "raw"))
    maps: Any = option("auto", _checked_maps)
    max_terms: int | None = option(None, optional(whole_number), 1)
    max_inputs: int | None = option(None, optional(whole_number), 1)
    cv: int = option(5, whole_number, 2)
    seed: int = option(0, whole_number)

    several_targets = chooses_terms = True

    def require_suitable(self, reader: Reader, terms: Terms) -> None:
        self._maps_by_input(reader)

    def _maps_by_input(self, reader: Reader) -> tuple[str | None, ...]:
        if not isinstance(self.maps, dict):
            return (self.maps,) * reader.width
        kinds: dict[int, str | None] = {}
        for column, kind in self.maps.items():
            if (j := column_position("maps", column, reader.names, reader.width, "X")) in kinds:
                raise ValueError(f"maps names column {column_label(reader.names, j)} twice.")
            kinds[j] = kind
        return tuple(kinds.get(j, "auto") for j in range(reader.width))

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        if loss.classifies:
            raise ValueError("The sparse fit takes numbers as y. For labels, use fit_logreg.")
        runner, rows = design.runner, design.marginals.rows
        size = max(min(_SAMPLE_ROWS, _SAMPLE_BYTES // (8 * design.terms.d)), _FEWEST_SAMPLE_ROWS)
        sample = runner.run(SampleRows(min(1.0, size / rows), self.seed))
        options = growth.Options(**{**vars(self), "maps": self._maps_by_input(runner.reader)})
        options = options._replace(exclusive=runner.reader.exclusive)
        weight = sample.weight if runner.reader.weighted else None
        execute = functools.partial(runner.execute, version=_GROWTH_VERSION)
        grown = growth.grow(sample.X, sample.y, weight, options, execute)
        basis, places = _basis_of(grown, design.terms.d)
        design, w = design.in_basis(basis), np.zeros((len(places), basis.terms.D))
        for row, own, target in zip(w, places, grown.targets, strict=True):
            row[own] = target.w
        if len(sample.X) < rows:
            w = _on_all_rows(design, grown, places, by_qr=self.basis == "raw")
        losses = design.losses(loss, w[None]).total[0, 0]
        residuals = np.array([target.residual for target in grown.targets])
        rounds = _rounds_of(grown)
        return Solution(
            basis,
            w,
            float(losses.mean()),
            Stop.CONVERGED,
            "growth" + " on a sample" * (len(sample.X) < rows),
            len(rounds.sizes) - 1,
            doubts=_doubts(basis, w, sample),
            training_loss=losses,
            rounds=rounds,
            residual_quantiles=ResidualQuantiles.of(residuals, grown.weight),
        )


def _basis_of(grown: growth.Grown, d: int) -> tuple[RecurrenceBasis, list[Array]]:
    """Over the terms of all targets, and where each target's own stand in it."""
    products = [
        [tuple(j for j, degree in term for _ in range(degree)) for term in target.terms]
        for target in grown.targets
    ]
    merged = ChosenTerms(d, [product for own in products for product in own])
    places = np.split(np.asarray(merged.listed), np.cumsum(list(map(len, products)))[:-1])
    terms = ChosenTerms(d, merged.products)
    return RecurrenceBasis.of(terms, grown.maps, grown.polynomials), places


def _on_all_rows(design: Design, grown: growth.Grown, places: list[Array], by_qr: bool) -> Array:
    """One pass gives R with RᵀR = [Z y]ᵀ[Z y], and each target is fitted on its own columns."""
    D, targets = design.terms.D, len(places)
    require_gram_memory(design.terms, targets)
    # Monomials need the digits of a QR, and some targets may have no constant to take y's centre.
    systems = design.qr(centre_y=False) if by_qr else design.gram()
    if isinstance(system := systems.training(), Triangle):
        R = system.R
    else:
        R = np.hstack(factorize(system.gram()).least_squares_form(system.projections))
    w = np.zeros((targets, D))
    for t, (own, target) in enumerate(zip(places, grown.targets, strict=True)):
        A = np.vstack([R[:, own], np.diag(np.sqrt(target.ridge))])
        norms = np.linalg.norm(A, axis=0) + 1e-300
        w[t, own] = np.linalg.lstsq(A / norms, np.pad(R[:, D + t], (0, len(own))), EPS)[0] / norms
    return w + systems.offset().T


def _rounds_of(grown: growth.Grown) -> Rounds:
    """The sizes of several targets add, and their errors are averaged."""
    curves = [target.curve for target in grown.targets]
    length = max(len(curve.sizes) for curve in curves)
    sizes, errors = (
        np.array([np.pad(each, (0, length - len(each)), "edge") for each in series])
        for series in ([curve.sizes for curve in curves], [curve.errors for curve in curves])
    )
    best = max(int(curve.chosen) for curve in curves)
    return Rounds(tuple(sizes.sum(axis=0).tolist()), tuple(errors.mean(axis=0).tolist()), best)


def _doubts(basis: RecurrenceBasis, w: Array, sample: Rows) -> tuple[str, ...]:
    """Monomials of an input far from 0 can cancel."""
    if not basis.are_powers or basis.terms.D == 1:
        return ()
    sizes = np.abs(basis.expand(thinned(sample.X, 1024))) @ np.abs(w.T)
    spread = np.ptp(sample.y, axis=0)
    error = float((EPS * sizes / np.where(spread > 0, spread, np.inf)).max())
    remedy = 'Subtract a round number from such inputs, or use basis="orthonormal".'
    return () if error <= TOLERATED else (few_digits(basis.terms.Q, error, remedy),)
