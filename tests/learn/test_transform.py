import math

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures

import nltfast as nlt


@settings(max_examples=60)
@given(st.integers(1, 200), st.integers(1, 6), st.integers(0, 5), st.sampled_from("CF"))
def test_equals_scikit_learn(rows, d, Q, order):
    X = np.random.default_rng(rows).normal(size=(rows, d))
    Z = nlt.transform(X, Q, order=order)
    assert np.array_equal(Z, PolynomialFeatures(Q).fit_transform(X))
    assert Z.flags[f"{order}_CONTIGUOUS"] and Z.shape[1] == nlt.dimension(d, Q)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.float32, ">f8"])
def test_into_a_memmap(random, tmp_path, dtype, order):
    X = random.normal(size=(70_001, 3))
    out = np.memmap(tmp_path / "z", dtype, "w+", shape=(len(X), 20), order=order)
    assert nlt.transform(X, 3, out=out) is out
    assert np.array_equal(out, PolynomialFeatures(3).fit_transform(X).astype(dtype))


def test_into_part_of_an_array(random):
    X, wide = random.normal(size=(50, 2)), np.zeros((50, 8))
    nlt.transform(X, 2, out=wide[:, 1:7])
    assert np.array_equal(wide, np.pad(nlt.transform(X, 2), ((0, 0), (1, 1))))


def test_a_table_keeps_its_order_and_repeats(random):
    X, terms = random.normal(size=(40, 2)), [[0, 5], [1, 1], [0, 0], [1, 1], [2, 0]]
    np.testing.assert_allclose(nlt.transform(X, terms=terms), naive.phi(X, terms=terms))


def test_no_rows():
    assert nlt.transform(np.empty((0, 2)), 2, dtype=np.float32).shape == (0, 6)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 2], [1, 1e200]], {}, "overflow float64 in row 1, where column 1"),
        ([[1e30, 2]], {"dtype": np.float32}, "overflow float32"),
        ([[1, 2]], {"dtype": int}, "floating-point"),
        ([[1, 2]], {"order": "K"}, "order must be"),
        ([[1, 2]], {"out": np.empty((2, 6))}, r"\(2, 6\).*\(1, 6\)"),
        ([[1, 2]], {"out": [0] * 6}, "out must be"),
        ([[1, 2]], {"terms": [[1, 2, 3]]}, "2 column"),
        ([[1, 2]], {"terms": [[1, -1]]}, "row 0, column 1"),
    ],
)
def test_refusals(X, options, message):
    with pytest.raises(ValueError, match=message):
        nlt.transform(X, 2, **options)


def test_out_may_not_hold_the_input():
    out = np.ones((4, 3))
    with pytest.raises(ValueError, match="overlaps"):
        nlt.transform(out[:, :2], 1, out=out)


def test_out_may_not_be_the_input_file_under_another_name(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((4, 1)))
    (tmp_path / "link.npy").hardlink_to(tmp_path / "x.npy")
    out = np.load(tmp_path / "link.npy", mmap_mode="r+")
    with pytest.raises(ValueError, match="overlaps"):
        nlt.transform(nlt.scan(tmp_path / "x.npy"), 0, out=out)


@given(
    d=st.integers(1, 4),
    Q=st.integers(0, 5),
    lowest=st.integers(0, 5),
    caps=st.lists(st.integers(0, 6), min_size=4, max_size=4),
    interaction_only=st.booleans(),
    powers_only=st.booleans(),
)
def test_exponents(d, Q, lowest, caps, **only):
    table, lowest = naive.exponents(d, Q), min(lowest, Q)
    wanted = (table.sum(axis=1) >= lowest) & (table <= caps[:d]).all(axis=1)
    wanted &= (table.max(axis=1) <= 1) | (not only["interaction_only"])
    wanted &= (np.count_nonzero(table, axis=1) <= 1) | (not only["powers_only"])
    chosen = nlt.exponents(d, Q, min_degree=lowest, max_power=caps[:d], **only)
    assert np.array_equal(chosen, table[wanted])


def test_dimension_is_exact():
    assert nlt.dimension(5000, 3) == 5003 * 5002 * 5001 // 6
    assert nlt.dimension(np.int64(100), 100) == math.factorial(200) // math.factorial(100) ** 2
