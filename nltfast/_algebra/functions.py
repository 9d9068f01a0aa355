"""The functions of some Features, as the kernels of their products take them."""

from collections.abc import Sequence

import numpy as np

from nltfast._features.feature import Feature, KernelForm
from nltfast._kernels.arguments import LINEAR, LOOKUP, NEXT, Factors
from nltfast._support.arrays import Array, frozen


class Functions:
    """Feature i reads input `reads[i]`, of d. Their functions are numbered in turn, from 1.

    What a kernel cannot compute itself, it gets as further columns of X.
    """

    def __init__(self, d: int, features: Sequence[Feature], reads: Sequence[int]) -> None:
        self._further: list[tuple[Feature, int, Array]] = []
        columns, forms = [np.zeros(0, int)], [KernelForm.of(LINEAR, [])]
        table_size = 0
        for feature, j in zip(features, reads, strict=True):
            form, own = feature.kernel_form(), np.full(feature.width, j)
            if form is None:
                form = KernelForm.of(LINEAR, np.zeros(feature.width), 1.0, 1.0)
                self._further.append((feature, j, np.arange(feature.width)))
                own, d = d + np.arange(feature.width), d + feature.width
            elif form.inner:
                self._further.append((form.inner, j, np.array([form.place])))
                own[:], d = d, d + 1
            form.numbers[form.kinds == LOOKUP, 0] += table_size
            table_size += len(form.table)
            columns.append(own)
            forms.append(form)
        self.columns = d
        self._columns = np.concatenate(columns).astype(np.int32)
        self._kinds = np.concatenate([form.kinds for form in forms])
        self._numbers = np.vstack([form.numbers for form in forms])
        self._table = frozen(np.concatenate([form.table for form in forms]))
        self._recurrences = np.cumsum(self._kinds != NEXT) if (self._kinds == NEXT).any() else None

    def columns_of(self, X: Array) -> Array:
        further = [each.chosen_values(X[:, j], chosen) for each, j, chosen in self._further]
        return frozen(np.hstack([X, *further]) if further else X, float)

    def factors(self, products: Array) -> Factors:
        """For terms, each a row with the numbers of its functions and then zeros."""
        is_used = np.zeros(1 + len(self._kinds), bool)
        is_used[products] = True
        used = np.flatnonzero(is_used[1:])
        if self._recurrences is not None:  # A polynomial needs those of lower degrees.
            highest = np.full(self._recurrences[-1] + 1, -1)
            highest[self._recurrences[used]] = used
            used = np.flatnonzero(np.arange(len(self._kinds)) <= highest[self._recurrences])
        place = np.zeros(len(is_used), np.int32)
        place[used + 1] = np.arange(1, len(used) + 1)
        parts = (each.take(used, axis=0) for each in (self._columns, self._kinds, self._numbers))
        columns, kinds, numbers = map(frozen, parts)
        return Factors(columns, kinds, numbers, self._table, frozen(place[products]))
