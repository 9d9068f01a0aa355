"""Forward selection, as a Cholesky factorisation that is pivoted on each candidate's merit."""

import numpy as np

from nltfast._kernels.arguments import Floats, Matrix, OutFloats, OutLongs, OutMatrix
from nltfast._kernels.jit import kernel

# A later candidate must have this many times the merit, so that rounding does not break a tie.
_CLEARLY_MORE = 1 + 1e-7


@kernel
def take_pivots(
    schur: Matrix,
    least: Floats,
    price: Floats,
    bounds: Matrix,
    floor: float,
    inner: OutFloats,
    pivot: OutFloats,
    R: OutMatrix,
    taken: OutLongs,
    merits: OutFloats,
) -> int:
    """Fills a row of R for each candidate taken, and returns their number.

    `inner` and `pivot` are each candidate's product with the residual and its square, beside the
    terms so far. One whose pivot is not above its `least` depends on those.
    """
    for row in range(len(R)):
        best, most = -1, floor
        for j in range(len(pivot)):
            feasible = min(max(inner[j], bounds[0, j]), bounds[1, j])
            if pivot[j] > least[j] and feasible**2 > _CLEARLY_MORE * most * pivot[j] * price[j]:
                best, most = j, feasible**2 / (pivot[j] * price[j])
        if best < 0:
            return row
        own, root = R[row], np.sqrt(pivot[best])
        for j in range(len(own)):
            own[j] = schur[best, j]
        for earlier in range(row):
            factor, others = R[earlier, best], R[earlier]
            for j in range(len(own)):
                own[j] -= factor * others[j]
        step = inner[best] / root
        for j in range(len(own)):
            own[j] /= root
            inner[j] -= own[j] * step
            pivot[j] -= own[j] ** 2
        pivot[best], taken[row], merits[row] = 0.0, best, most
    return len(R)
