"""Exact Shapley values of a sum of products of independent columns. See docs/explaining.md.

With mᵢ the mean of fᵢ, the term w·f₁⋯fₖ gives the column of fⱼ the value

    w·(fⱼ - mⱼ)·∫ Π (mᵢ + t·(fᵢ - mᵢ)) dt,    over i ≠ j, and t from 0 to 1.

This is the diagonal formula of Owen, "Multilinear extensions of games", 1972. The integrand has
the degree k - 1, so Gauss's rule with ⌈k/2⌉ nodes is exact. In products of fᵢ - mᵢ, whose means are
0, each column gets 1/k of the term, which takes one node.
"""

import contextlib
import itertools
from typing import Any

import numpy as np

from nltfast import _kernels
from nltfast._algebra.column_form import ColumnForm
from nltfast._algebra.product_form import runs
from nltfast._algebra.quadrature import legendre
from nltfast._algebra.variance import multiplied_out
from nltfast._kernels.arguments import TermRuns
from nltfast._support.arrays import Array, frozen
from nltfast._support.memory import TooLarge
from nltfast._support.work import stretches

# Centring more weights than this would take longer than most calls.
_MOST_CENTRED = 100_000


class Shapley:
    """For a form, and the means of its factors. With `for_many_rows`, its set-up takes longer."""

    def __init__(self, form: ColumnForm, means: Array, for_many_rows: bool = True) -> None:
        self._form, self._means = form, frozen(means, float)
        centred = _centred(form, means) if for_many_rows else None
        if centred is None:
            self._runs = _term_runs(form, form.terms, form.w, means)
        else:
            self._runs = _term_runs(form, *centred, np.zeros_like(means))
        self.base = form.w @ form.term_means(means)
        spans = self._runs.spans
        self.cost = 4 * int((spans[:, 1] - spans[:, 0]).sum()) + len(means) + 1
        """Multiply-adds for each row, roughly."""

    def __reduce__(self) -> tuple[Any, ...]:
        """The tables are rebuilt on arrival, since a pickle may not keep them read-only."""
        return Shapley, (self._form, self._means)

    def write(self, X: Array, out: Array) -> None:
        """The values for some rows of the inputs, into a (rows, columns, ...) array in C order."""
        factors, flat = self._form.factors, out.reshape(len(out), -1)
        for rows in stretches(len(X), self.cost):
            inputs = factors.functions.columns_of(X[rows])
            _kernels.shapley_values(
                inputs, factors.kernel_factors, self._means, self._runs, flat[rows]
            )


def _centred(form: ColumnForm, means: Array) -> tuple[Array, Array] | None:
    """The terms and the weights for the factors less their means, if the terms stay as few."""
    count, longest = form.terms.shape
    if longest <= 2 or not form.are_powers or form.w.size > _MOST_CENTRED:
        return None
    triangles = [np.array([[mean, 1.0]]) for mean in means.tolist()]
    with contextlib.suppress(TooLarge):
        terms, w = multiplied_out(form, triangles, count * longest**2)
        if len(terms) <= 2 * count:
            return terms, w
    return None


def _term_runs(form: ColumnForm, terms: Array, w: Array, means: Array) -> TermRuns:
    # With the commonest factors first, more terms begin alike.
    counts = np.bincount(terms[terms >= 0], minlength=len(means))
    rarity = -np.append(counts, 0)[terms]
    terms = np.take_along_axis(terms, rarity.argsort(axis=1, kind="stable"), axis=1)
    lengths = (terms >= 0).sum(axis=1)
    order = np.lexsort((*terms.T[::-1], lengths))
    terms, lengths, w = terms[order], lengths[order], w[:, order]

    targets, chosen = np.nonzero(w * (lengths > 0))
    terms, lengths, w = terms[chosen], lengths[chosen], w[targets, chosen]
    edges = [*runs(targets * (terms.shape[1] + 1) + lengths)[2].tolist(), len(terms)]
    shared = np.zeros(len(terms), int)
    shared[:-1] = (terms[1:] != terms[:-1]).argmax(axis=1)
    spans, nodes = [], []
    for start, stop in itertools.pairwise(edges):
        shared[stop - 1] = 0
        length = int(lengths[start])
        rule = legendre(-(-length // 2)) if means.any() else ([1.0], [1 / length])
        for node in zip(*rule, strict=True):
            spans.append((start, stop, length, targets[start]))
            nodes.append(node)
    return TermRuns(
        frozen(means, float),
        frozen(form.owners * len(form.w), np.int32),
        frozen(terms, np.int32),
        frozen(shared, np.int32),
        frozen(w, float),
        frozen(np.reshape(spans, (-1, 4)), np.int32),
        frozen(np.reshape(nodes, (-1, 2)), float),
    )
