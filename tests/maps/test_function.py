import pickle

import dask.array as da
import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast import plot
from nltfast.datasets import make_conic

matplotlib.use("agg")


def squares(X):
    return X**2


def test_it_is_the_fit_on_what_the_function_returns(random, tmp_path):
    X, y = random.normal(size=(200, 3)), random.normal(size=200)
    np.save(tmp_path / "t.npy", np.c_[X, y])

    def own(rows):
        rows[:, 0] = np.sin(rows[:, 0])  # The user's array must not change.
        return {"wave": rows[:, 0], "length": np.hypot(rows[:, 1], rows[:, 2])}

    plain = nlt.fit_linreg(own(X.copy()), y, 2)
    for data in ((X, y), (nlt.scan(tmp_path / "t.npy", target=-1),), (da.from_array(X, 70), y)):
        model = nlt.fit_linreg(*data, Q=2, maps=own)
        assert model.term_names == plain.term_names
        assert_allclose(model.w, plain.w)
        assert_allclose(np.asarray(model.predict(data[0])), plain.predict(own(X.copy())))
    with pytest.raises(ValueError, match="derivative of the maps function"):
        model.gradient(X)


def test_load_asks_for_the_function(tmp_path):
    X, y = make_conic("circle")
    model = nlt.fit_pocket(X, y, maps=squares)
    assert (model.E_in, model.term_names) == (0, ("1", "z0", "z1"))
    model.save(path := tmp_path / "m.npz")
    with pytest.raises(ValueError, match="argument maps of"):
        nlt.load(path)
    with pytest.raises(ValueError, match="other inputs than it did in the fit"):
        nlt.load(path, maps=np.abs)
    for copy in (nlt.load(path, maps=squares), pickle.loads(pickle.dumps(model))):
        assert (copy.predict(X) == y).all()


def test_it_gets_blocks_of_complete_rows():
    x, sizes = np.arange(1_500_000.0), []
    x[7] = np.nan

    def own(rows):
        assert not np.isnan(rows).any()
        sizes.append(len(rows))
        return np.sqrt(rows[:, 0])

    assert_allclose(
        nlt.fit_linreg(x, 2 * np.sqrt(x), maps=own, missing="drop").w, [0, 2], atol=1e-8
    )
    assert max(sizes) < len(x) / 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X: X[:, 5], r"failed on rows 0 to 63, with IndexError"),
        (lambda X: X[:-1], r"shape \(63, 1\) for rows 0 to 63"),
        (lambda X: X.sum(), r"returned 2016.0 for rows 0 to 63"),
        (lambda X: X if len(X) < 99 else np.c_[X, X], r"shape \(100, 2\) for rows 0 to 99"),
        (lambda X: np.sqrt(80 - X), "NaN for row 81"),
        (lambda X: 1 / (X - 70), "infinity for row 70"),
        (lambda X: X - X.mean(), "depend on that row alone"),
    ],
)
def test_a_faulty_function_is_told_its_rows(function, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_linreg(np.arange(100), np.arange(100), maps=function)


def test_pictures():
    X, y = make_conic("circle")
    model = nlt.fit_pocket(X, y, maps=squares)
    ax = plot.boundary(model, X, y)
    drawn = np.vstack([path.vertices for path in ax.collections[1].get_paths()])
    assert ax.get_xlabel() == "x0"
    assert np.abs(model.decision_function(drawn)).max() < 1e-3 * np.abs(model.w).max()
    ax = plot.z_space(model, X, y)
    assert_allclose(np.sort(ax.collections[-1].get_offsets()[:, 0]), np.sort(X[y > 0, 0] ** 2))
    pixels = np.c_[X, X]
    wide = nlt.fit_pocket(pixels, y, maps=lambda rows: rows[:, :2] ** 2)
    assert plot.boundary(wide, pixels, y).get_xlabel() == "z0"
    x = np.geomspace(0.01, 10, 30)
    curve = plot.boundary(nlt.fit_linreg(x, np.log(x), maps="log"), x, np.log(x)).lines[0]
    across, up = curve.get_xydata()[100:].T
    assert_allclose(up, np.log(across), atol=1e-9)
    plot._canvas.pyplot.close("all")
