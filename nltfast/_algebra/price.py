"""What a degree costs in generalisation and in memory."""

import math
from dataclasses import dataclass

from nltfast._algebra.exponents import dimension
from nltfast._support.errors import probability, whole_number
from nltfast._support.memory import format_bytes, format_count


def vc_bound(d_vc: int, N: int, delta: float = 0.05) -> float:
    """The bound on E_out - E_in of a classifier: sqrt(8/N · ln(4·m(2N)/δ)).

    The growth function is Sauer's bound, m(n) = Σ C(n, i) for i from 0 to d_vc.

    Parameters
    ----------
    d_vc : int
        The VC dimension of the hypothesis set.
    N : int
        The number of rows.
    delta : float
        The bound holds with probability 1 - delta.

    Returns
    -------
    float
        A value of 1 or more says nothing, since the errors are shares.

    Examples
    --------
    >>> round(nlt.vc_bound(3, 10_000), 4)
    0.1608
    """
    d_vc, N = whole_number("d_vc", d_vc), whole_number("N", N, 1)
    confidence = math.log(4) - math.log(probability("delta", delta))
    return math.sqrt(8 * (2 * _log_growth_per_row(d_vc, 2 * N) + confidence * (1 / N)))


def _log_growth_per_row(d: int, n: int) -> float:
    """ln Σ_{i ≤ d} C(n, i), divided by n so that it stays a float at any size."""
    from scipy import special

    if d >= n:
        return math.log(2)
    if d > 10**12:
        # n times the entropy of d / n, to within a logarithm that no longer shows.
        share = min(d / n, 0.5)
        return share * (math.log(n) - math.log(min(d, n // 2))) - (1 - share) * math.log1p(-share)
    tail = special.betainc(n - d, d + 1, 0.5) if n < 10**15 else 0.0
    if tail > 1e-280:
        return math.log(2) + math.log(tail) / n
    if n > d * 10**15:
        return (d * math.log(n) - math.lgamma(d + 1)) * (1 / n)
    # Far below the middle, the terms before the last fall off geometrically.
    total = term = 1.0
    for i in range(d, 0, -1):
        term *= i / (n - i + 1)
        total += term
        if term < 1e-17:
            break
    last = -math.log(n + 1) - special.betaln(float(n - d + 1), float(d + 1))
    return float(last + math.log(total)) / n


def working_bytes(D: int, entries: int, copies: int = 1) -> int:
    """The peak size of a fit's own tables: factors of D × D, and `copies` of its sums."""
    return 36 * D * D + (64 + 48 * copies) * entries


def iterative_bytes(D: int, targets: int = 1) -> int:
    """That of a penalised fit with no Gram matrix: vectors of D numbers."""
    return (200 + 32 * targets) * D


@dataclass(frozen=True, repr=False)
class Price:
    """The cost of Φ_Q. `price` makes one.

    Attributes
    ----------
    d, Q, N, delta
        The arguments of `price`.
    D, d_vc : int
        The number of terms, which is also a bound on the VC dimension.
    bound : float or None
        From `vc_bound`, for a classifier of two classes. None without N.
    matrix_bytes : int or None
        The size of the N × D matrix that other tools build. None without N.
    streaming_bytes : int
        The size of the tables that a fit needs instead.
    penalized_bytes : int
        What is enough for a fit with `alpha` or `l1`.
    """

    d: int
    Q: int
    N: int | None
    delta: float
    D: int
    d_vc: int
    bound: float | None
    matrix_bytes: int | None
    streaming_bytes: int

    @property
    def penalized_bytes(self) -> int:
        return iterative_bytes(self.D)

    def __repr__(self) -> str:
        lines = [
            f"Degree {self.Q} in {self.d} inputs: D = {format_count(self.D)} terms, so d_VC <= D",
            f"  a fit's tables, without the matrix: {format_bytes(self.streaming_bytes)}",
            f"  with alpha or l1, where those are large: {format_bytes(self.penalized_bytes)}",
        ]
        if self.N is not None and self.matrix_bytes is not None:
            lines += [
                f"  the matrix, for {format_count(self.N)} rows: {format_bytes(self.matrix_bytes)}",
                f"  for classification, E_out <= E_in + {self.bound:.3g} "
                f"with probability {1 - self.delta:g}",
            ]
        return "\n".join(lines)


def price(d: int, Q: int, N: int | None = None, delta: float = 0.05) -> Price:
    """What Φ_Q costs, before any data is read.

    Parameters
    ----------
    d, Q : int
        The number of inputs and the degree.
    N : int, optional
        The number of rows.
    delta : float
        The generalisation bound holds with probability 1 - delta.

    Returns
    -------
    Price
        The number of terms, the VC bound, and the memory that a fit needs.

    Examples
    --------
    >>> nlt.price(8, 4, N=2_000_000).matrix_bytes
    7920000000
    """
    d, Q = whole_number("d", d, 1), whole_number("Q", Q)
    D, delta = dimension(d, Q), probability("delta", delta)
    tables = working_bytes(D, dimension(d, 2 * Q))
    if N is None:
        return Price(d, Q, None, delta, D, D, None, None, tables)
    N = whole_number("N", N, 1)
    return Price(d, Q, N, delta, D, D, vc_bound(D, N, delta), 8 * N * D, tables)
