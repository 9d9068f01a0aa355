"""Bounds on raw weights. See "Bounds" in docs/numerics.md."""

import difflib
import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.bounded import solve_rows
from nltfast._algebra.cholesky import Cholesky, substitute_transposed
from nltfast._algebra.rank import zeroing_of_dropped
from nltfast._algebra.systems import Factorization
from nltfast._algebra.terms import Terms
from nltfast._support.arrays import Array

# In an alias, a term this far below the largest is rounding.
_ROUNDING = 1e-9

Given = Mapping[str, tuple[float, float]]


def checked_bounds(option: str, given: Any) -> Given | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise ValueError(
            f'{option} must be a dict by term name, such as {{"x0": (0, None)}}; got {given!r}.'
        )
    return {term: _checked(f"{option}[{term!r}]", given[term]) for term in given} or None


def _checked(label: str, ends: Any) -> tuple[float, float]:
    is_pair = isinstance(ends, tuple | list | np.ndarray) and len(ends) == 2
    if not (is_pair and all(end is None or isinstance(end, numbers.Real) for end in ends)):
        raise ValueError(f"{label} must be (low, high), each a number or None; got {ends!r}.")
    low = -math.inf if ends[0] is None else float(ends[0])
    high = math.inf if ends[1] is None else float(ends[1])
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError(f"{label} is {ends!r}, which no weight meets. Give (low, high) in order.")
    return low, high


class Nearest(NamedTuple):
    w: Array
    change: Array
    """From the weights that were given, in the factor's orthonormal coordinates."""
    ends: Array
    """The (2, D) bounds. Both ends of a weight that is held are the one that holds it."""


class Bounds(NamedTuple):
    names: tuple[str, ...]
    ends: Array
    """Of shape (2, D): the lowest and the highest raw weight of each term."""

    @classmethod
    def of(cls, given: Given, terms: Terms, inputs: tuple[str, ...] | None) -> "Bounds":
        inputs = inputs or tuple(f"x{j}" for j in range(terms.d))
        names = tuple(terms.name(term, inputs) for term in range(terms.D))
        ends = np.outer([-np.inf, np.inf], np.ones(terms.D))
        for name, own in given.items():
            if name not in names:
                near = difflib.get_close_matches(str(name), names, 8, 0.0)
                raise ValueError(
                    f"bounds names the term {name!r}, which this fit lacks. Use the names of "
                    f"Model.term_names, such as {', '.join(map(repr, near))}."
                )
            ends[:, names.index(name)] = own
        return cls(names, ends)

    def nearest(self, basis: Basis, cholesky: Cholesky, w: Array) -> Nearest:
        """The minimum within the bounds of the factor's quadratic, whose free minimum is w."""
        root, ends = cholesky.orthonormal(basis.terms.D), self.ends.copy()
        both = np.column_stack([w, root])
        raw = _raw_weights(basis, both + zeroing_of_dropped(basis, cholesky, both))
        bounded = np.flatnonzero(np.isfinite(ends).any(axis=0) & cholesky.kept)
        at, moves = raw[bounded, 0], raw[bounded, 1:]
        # The shortest change that takes those weights to u has the length ‖A·(u - at)‖.
        A = substitute_transposed(np.asarray(np.linalg.qr(moves.T, "r")), np.eye(len(at)))
        best = solve_rows(A, A @ at, at, 0.0, *ends[:, bounded])[0]
        held = (best == ends[:, bounded]).any(axis=0)
        ends[:, bounded[held]] = best[held]
        # The shortest change that meets those bounds is as accurate as a QR of their rows.
        Q, R = np.linalg.qr(moves[held].T)
        change = Q @ substitute_transposed(R, (best - at)[held])
        return Nearest(w + root @ change, change, ends)

    def holding(self, basis: Basis, factorization: Factorization, ends: Array) -> Factorization:
        """With a factor for standard errors, which take the weights at their bounds as given."""
        cholesky, each = factorization.cholesky, np.eye(basis.terms.D)
        self._require_determined(basis, cholesky, ends)
        raw = _raw_weights(basis, each + zeroing_of_dropped(basis, cholesky, each))
        held = raw[(ends[0] == ends[1]) & cholesky.kept]
        return factorization._replace(cholesky=cholesky.holding(held))

    def _require_determined(self, basis: Basis, cholesky: Cholesky, ends: Array) -> None:
        """A dropped term has the weight 0, which is wrong if it could stand in for a held one."""
        if not len(cholesky.dropped):
            return
        aliases = cholesky.null_vectors(basis.terms.D)
        scaled = basis.to_monomials(aliases, np.zeros(basis.terms.d), 1 / basis.gain)
        is_aliased = (np.abs(scaled) > _ROUNDING * np.abs(scaled).max(axis=0)).any(axis=1)
        binds = np.where(cholesky.kept, ends[0] == ends[1], (ends[0] > 0) | (ends[1] < 0))
        for term in np.flatnonzero(binds & is_aliased)[:1]:
            raise ValueError(
                f"The data cannot tell the term {self.names[term]!r} from others, so it is unclear "
                "what its bound is to hold. Leave out terms that others give, or use an alpha."
            )

    def admit_multiples(self, basis: Basis, w: Array) -> bool:
        """Whether w may grow without end."""
        raw = _raw_weights(basis, w[:, None])[:, 0]
        return bool(np.isinf(np.where(raw > 0, self.ends[1], self.ends[0])).all())


def _raw_weights(basis: Basis, columns: Array) -> Array:
    return basis.to_monomials(columns, np.zeros(basis.terms.d), np.ones(basis.terms.d))
