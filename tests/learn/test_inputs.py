"""Arrays of every layout give the float64 answer, and bad input is refused by its cause."""

import tracemalloc

import numpy as np
import pytest

import nltfast as nlt

LEARNERS = [nlt.fit_linreg, nlt.fit_logreg, nlt.fit_pocket, nlt.sweep_Q, nlt.summarize]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


LAYOUTS = {
    "list": np.ndarray.tolist,
    "int8": lambda a: a.astype(np.int8),
    "float32": lambda a: a.astype(np.float32),
    "big-endian": lambda a: a.astype(">f8"),
    "object": lambda a: a.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": np.ma.masked_invalid,
}


@pytest.fixture
def data(random):
    return random.integers(-99, 99, (150, 3)) + 0.0, random.integers(2, size=150) + 0.0


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(data, layout):
    X, y = map(layout, data)
    assert np.array_equal(nlt.transform(X, 3), nlt.transform(data[0], 3))
    for fit in LEARNERS[:3]:
        model, expected = fit(X, y, 2), fit(*data, 2)
        assert np.array_equal(model.w, expected.w)
        assert np.array_equal(model.predict(X), expected.predict(data[0]))
    assert np.array_equal(X, data[0]) and np.array_equal(y, data[1])


def changed(array, place, value):
    array = array.astype(object if isinstance(value, str) else float)
    array[place] = value
    return array


FAULTS = {
    "NaN .*row 70, column 1": lambda X, y: (changed(X, (70, 1), np.nan), y, 2),
    "infinity in row 149, column 2": lambda X, y: (changed(X, (149, 2), -np.inf), y, 2),
    "y has NaN .*row 3": lambda X, y: (X, changed(y, 3, np.nan), 2),
    "missing value.*row 0, column 0": lambda X, y: (np.ma.masked_equal(X, X[0, 0]), y, 2),
    "'n/a'.*row 5, column 0": lambda X, y: (changed(X, (5, 0), "n/a"), y, 2),
    "150 rows but y has 149": lambda X, y: (X, y[1:], 2),
    "no rows": lambda X, y: (X[:0], y[:0], 2),
    "no target": lambda X, y: (X, None, 2),
    "whole number.*-1": lambda X, y: (X, y, -1),
    "whole number.*2.5": lambda X, y: (X, y, 2.5),
    "complex": lambda X, y: (X + 1j, y, 2),
    "rows, features": lambda X, y: (X[:, :, None], y, 2),
    "differ in length": lambda X, y: ([[1, 2], [3]], [0, 1], 2),
}


@pytest.mark.parametrize("message", FAULTS)
@pytest.mark.parametrize("learn", LEARNERS)
def test_bad_data(data, learn, message):
    with pytest.raises(ValueError, match=message):
        learn(*FAULTS[message](*data))


@pytest.mark.parametrize("fit", LEARNERS[:3])
def test_overflow(data, fit):
    with pytest.raises(ValueError, match=r"overflow.*column 1"):
        fit(data[0] * [1, 1e160, 1], data[1], 2)
    with pytest.raises(ValueError, match=r"overflow.*row 0"):
        fit(*data, 2).predict([[1, 1e160, 1]])


def test_the_row_of_a_late_fault_is_named():
    X = np.zeros((700_000, 2))
    X[654_321, 1] = np.nan
    with pytest.raises(ValueError, match="row 654321, column 1"):
        nlt.fit_linreg(X, X[:, 0])


@pytest.mark.parametrize("fit", LEARNERS[1:3])
def test_one_class_is_refused(fit):
    with pytest.raises(ValueError, match="one class"):
        fit([1, 2, 3], list("aaa"))


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1, -1, 1], "negative.*row 1"), ([0, 0, 0], "weight above 0"), ([1, 1], "3 rows.* 2")],
)
def test_bad_weights(weight, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_linreg([1, 2, 3], [1, 2, 3], sample_weight=weight)


def test_the_wrong_number_of_columns(data):
    with pytest.raises(ValueError, match=r"2 column.*fitted on 3"):
        nlt.fit_linreg(*data).predict(data[0][:, :2])


@pytest.mark.parametrize(
    ("d", "Q", "D"), [(5000, 3, "20,858,342,501"), (100, 100, "9.05e58"), (100, 4, "4,598,126")]
)
@pytest.mark.parametrize(
    "call", [*LEARNERS[:3], nlt.summarize, lambda X, y, Q: nlt.transform(X, Q)]
)
def test_a_huge_job_is_refused_before_allocating(call, d, Q, D):
    X, y = np.broadcast_to(1.0, (10**6, d)), np.broadcast_to(1.0, 10**6)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"D = {D} terms.*bytes.*[Ll]ower Q"):
            call(X, y, Q)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
