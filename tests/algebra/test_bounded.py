import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from nltfast._algebra.bounded import solve_bounded


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 40), st.sampled_from([0, 1, 50]))
def test_the_minimum_is_scipys_from_any_start(seed, D, rows, shared):
    rng = np.random.default_rng(seed)
    sizes = 10.0 ** rng.uniform(-3, 3, D)
    A = rng.normal(size=(rows, D)) + shared * rng.normal(size=(rows, 1))
    b, start = 3 * rng.normal(size=rows), rng.normal(size=D) * rng.integers(2)
    low, high = rng.choice([-np.inf, -0.3, 0], D), rng.choice([np.inf, 0.1, 1], D)
    best = lsq_linear(A, b, (low, high), "bvls", tol=1e-14, max_iter=1000).x
    low[0] = high[0] = best[0]

    Z, start, low, high = A * sizes, start / sizes, low / sizes, high / sizes
    w = solve_bounded(Z.T @ Z, Z.T @ (Z @ start - b), start, low, high)
    assert ((low <= w) & (w <= high)).all()
    assert np.sum((Z @ w - b) ** 2) <= np.sum((A @ best - b) ** 2) + 1e-9 * (b @ b)
    if rows > D:
        at_bound = np.isclose(best / sizes, low, 1e-12, 0) | np.isclose(
            best / sizes, high, 1e-12, 0
        )
        assert ((w == low) | (w == high))[at_bound].all()
