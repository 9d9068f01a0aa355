"""The search for the best subset of a few hundred columns: add one, drop one, or exchange two.

It works on the triangle of a QR factorisation, since monomials in raw units can be so nearly
dependent that their Gram matrix has no digits left.
"""

from typing import NamedTuple

import numpy as np

from nltfast._support.arrays import EPS, Array
from nltfast._support.work import stretches

# A column of whose length the others leave less than this depends on them, but for rounding.
LEAST_LENGTH = 1e-12
# The rounding of a sum of terms, against the sum of their sizes. A smaller residual is no better.
_ROUNDING = 64 * EPS
# A move must lower the criterion by more than rounding can, or equal subsets would take turns.
LEAST_PROGRESS = 1e-3
# No search needs this many moves for each column that it may choose.
_MOVES = 8


class Subset(NamedTuple):
    """A least-squares fit. `dual` has a row for each column, and takes b to the weights."""

    columns: Array
    w: Array
    basis: Array
    dual: Array
    residual: Array
    squares: float
    criterion: float


class SubsetSearch(NamedTuple):
    """Fits b by columns of A, of length 1, to lower n·log(squared error) + their penalties."""

    A: Array
    b: Array
    penalty: Array
    n: int

    def fit(self, columns: Array) -> Subset:
        basis, R = np.linalg.qr(self.A[:, columns])
        dual = np.linalg.inv(R) @ basis.T
        w, residual = np.linalg.solve(R, self.b @ basis), self.b - basis @ (self.b @ basis)
        squares = residual @ residual + self._rounding(w)
        criterion = self.n * np.log(squares) + self.penalty[columns].sum()
        return Subset(columns, w, basis, dual, residual, squares, criterion)

    def forward(self, columns: Array, size: int, simplest: bool = False) -> Array:
        """Add the best columns, or the `simplest`, until there are `size` or all others depend."""
        fit, taken = self.fit(columns), list(columns)
        rest, residual = self._rest(fit), fit.residual
        for _ in stretches(size - len(columns), 0, 1):
            squares = np.einsum("ij,ij->j", rest, rest)
            free = squares > LEAST_LENGTH**2
            if not free.any():
                break
            gain = 0 if simplest else (residual @ rest) ** 2 / np.where(free, squares, 1)
            after = self._criteria(residual @ residual - gain, fit) + self.penalty
            best = _first_least(np.where(free, after, np.inf))
            taken.append(best)
            direction = rest[:, best] / np.sqrt(squares[best])
            rest -= np.outer(direction, direction @ rest)
            rest[:, best], residual = 0, residual - direction * (direction @ residual)
        return np.array(taken, np.intp)

    def backward(self, columns: Array) -> Array:
        """The best of the subsets that backward elimination passes through."""
        fit = self.fit(columns)
        dual, b, squares = fit.dual @ fit.basis, self.b @ fit.basis, fit.residual @ fit.residual
        best, least = columns, np.inf
        for _ in stretches(len(columns), 0, 1):
            w, lengths = dual @ b, np.einsum("ij,ij->i", dual, dual)
            rounding, loss = self._rounding(w), w**2 / lengths
            criterion = self.n * np.log(squares + rounding) + self.penalty[columns].sum()
            if criterion < least:
                best, least = columns, criterion
            worst = _first_least(self.n * np.log(squares + rounding + loss) - self.penalty[columns])
            direction = dual[worst] / np.sqrt(lengths[worst])
            others = np.arange(len(w)) != worst
            columns, dual, squares = columns[others], dual[others], squares + loss[worst]
            dual -= np.outer(dual @ direction, direction)
        return best

    def descend(self, columns: Array, fewest: int, most: int) -> Subset:
        """Make the best single move while it helps, or while there are more than `most` columns."""
        fit = self.fit(columns)
        for _ in stretches(_MOVES * max(most, len(columns)), 0, 1):
            moved = self.fit(self._best_move(fit, fewest, most))
            if len(fit.columns) <= most and not moved.criterion < fit.criterion - LEAST_PROGRESS:
                break
            fit = moved
        return fit

    def _best_move(self, fit: Subset, fewest: int, most: int) -> Array:
        """Row i of the table drops column i, and column j adds j; the last of each does nothing."""
        k, rest = len(fit.columns), self._rest(fit)
        alone = fit.dual / np.linalg.norm(fit.dual, axis=1, keepdims=True)
        alone = np.vstack([alone, np.zeros(len(self.b))])
        lost, overlap = (alone @ self.b)[:, None], alone @ self.A
        squares = np.einsum("ij,ij->j", rest, rest) + overlap**2
        free = squares > LEAST_LENGTH**2
        free[:, fit.columns] = False
        gain = (fit.residual @ rest + overlap * lost) ** 2 / np.where(free, squares, 1)
        gain = np.column_stack([gain, np.zeros(k + 1)])
        table = self._criteria(fit.residual @ fit.residual + lost**2 - gain, fit)
        table += np.append(self.penalty, 0) - np.append(self.penalty[fit.columns], 0)[:, None]
        table[:, :-1][~free | (k > most)] = np.inf
        if k >= most:
            table[-1, :-1] = np.inf
        if k > most:
            table[-1, -1] = np.inf
        if k <= fewest:
            table[:-1, -1] = np.inf
        out, into = divmod(_first_least(table.ravel()), table.shape[1])
        kept = fit.columns[np.arange(k) != out]
        return np.append(kept, into) if into < len(self.penalty) else kept

    def _rest(self, fit: Subset) -> Array:
        """What the subset leaves of each column."""
        rest = self.A - fit.basis @ (fit.basis.T @ self.A)
        rest[:, fit.columns] = 0
        return rest

    def _criteria(self, squares: Array, fit: Subset) -> Array:
        return self.n * np.log(np.maximum(squares, 0) + self._rounding(fit.w))

    def _rounding(self, w: Array) -> float:
        return (_ROUNDING * (1 + np.abs(w).sum())) ** 2


def _first_least(criteria: Array) -> int:
    """The first of those that tie for the least, so that rounding does not choose."""
    return int(np.argmax(criteria <= criteria.min() + LEAST_PROGRESS / 2))
