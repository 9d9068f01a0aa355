"""A change of origin and scale for many polynomials at once, in double-double."""

import numpy as np

from nltfast._algebra.terms import Terms
from nltfast._support.arrays import Array
from nltfast._support.double_double import add_dd, multiply_dd

# A sum of this share of its parts' sizes still has more digits than float64 holds.
_LEAST_SHARE = 1e-12
# Below this, the low part of a double-double is subnormal.
_SMALLEST = 1e-280


def shifted(terms: Terms, w: Array, shifts: Array, scales: Array) -> tuple[Array, Array]:
    """The multiplied-out (D, m) weights, and which of the m polynomials kept all their digits.

    The arguments are double-double. A term's k-th factor v_j means v_j + shifts[:, j, k], and each
    term's weight is then multiplied by its entry of `scales`.
    """
    w, sizes = np.array(w, order="C"), np.abs(w[0])
    with np.errstate(all="ignore"):
        for j in terms.inputs:
            lower, upper, counts = terms.lowering(j)
            for k in reversed(range(len(counts))):
                into, taken = lower[: counts[k]], upper[: counts[k]]
                w[:, into] = add_dd(w[:, into], multiply_dd(shifts[:, j, k], w[:, taken]))
                sizes[into] += abs(shifts[0, j, k]) * sizes[taken]
        result = multiply_dd(scales[:, :, None], w)[0]
        least = np.minimum(np.minimum(np.abs(w[0]), np.abs(result)), np.abs(scales[0, :, None]))
        sure = (np.abs(w[0]) > _LEAST_SHARE * sizes) & (least > _SMALLEST) | (sizes == 0)
    return result, (sure & np.isfinite(result)).all(axis=0)
