"""The equation of a model with maps or orthonormal polynomials.

It uses only arithmetic and abs, which Python and `DataFrame.eval` both know.
"""

import collections
import functools
import math
from collections.abc import Sequence

import numpy as np

from nltfast._algebra.product_form import leading_and_roots
from nltfast._algebra.recurrence_basis import RecurrenceBasis
from nltfast._model.expression import affine, broken_line, joined, signed
from nltfast._support.arrays import Array

Factors = tuple[tuple[int, int], ...]


class SparseEquation:
    def __init__(self, basis: RecurrenceBasis, names: Sequence[str]) -> None:
        self._basis, self._names = basis, names
        self._factor = functools.cache(self._write_factor)

    def write(self, w: Array) -> str:
        terms = [(tuple(self._basis.terms.factors_of(k)), w[k]) for k in np.flatnonzero(w).tolist()]
        scaled = [(f, float(v) * math.prod(self._factor(*p)[0] for p in f)) for f, v in terms]
        return self._sum(scaled)

    def steps(self, all_w: Array, prefix: str) -> tuple[list[str], list[str]]:
        """Assignments that define each polynomial once, and each target's sum of their products."""
        centre, gain, recurrence, _ = self._basis.polynomials
        factors = list(map(self._basis.terms.factors_of, range(self._basis.terms.D)))
        lines = []
        for j, top in dict(sorted(pair for own in factors for pair in own)).items():
            u = f"{prefix}u{j}"
            lines.append(f"{u} = {affine(self._mapped(j), float(centre[j]), 1 / float(gain[j]))}")
            p = [[], *([f"{prefix}P{k}_{j}"] for k in range(1, top + 1))]
            for k, (A, B, C) in enumerate(recurrence[j, :top].tolist()):
                parts = [(A, [u, *p[k]]), (B, p[k]), (-C * bool(k), p[k - 1])]
                lines.append(f"{p[k + 1][0]} = {joined([signed(*e) for e in parts if e[0]])}")
        products = [[f"{prefix}P{k}_{j}" for j, k in own] for own in factors]
        sums = [zip(w, products, strict=True) for w in all_w.tolist()]
        return lines, [joined([signed(*term) for term in terms if term[0]]) for terms in sums]

    def _sum(self, terms: list[tuple[Factors, float]]) -> str:
        """Terms that begin with the same polynomial share it, since each may be long."""
        groups = collections.defaultdict(list)
        for factors, value in terms:
            groups[factors if self._basis.are_powers else factors[:1]].append((factors, value))
        pieces = []
        for shared, members in groups.items():
            if len(members) == 1:
                [(factors, value)] = members
                pieces.append(signed(value, [self._factor(*pair)[1] for pair in factors]))
            else:
                rest = self._sum([(factors[1:], value) for factors, value in members])
                pieces.append(f"+ {self._factor(*shared[0])[1]} * ({rest})")
        return joined(pieces)

    def _write_factor(self, j: int, degree: int) -> tuple[float, str]:
        """Its leading coefficient, and the product over its roots, in which nothing cancels."""
        centre, gain, recurrence, _ = self._basis.polynomials
        u = affine(self._mapped(j), float(centre[j]), 1 / float(gain[j]))
        if self._basis.are_powers:
            return 1.0, u + f"**{degree}" * (degree > 1)
        leading, roots = leading_and_roots(recurrence[j, :degree])
        return leading, " * ".join(affine(u, root, 1.0) for root in roots)

    def _mapped(self, j: int) -> str:
        knots, values = self._basis.maps.knots(j)
        return broken_line(self._names[j], knots, values) if len(knots) else self._names[j]
