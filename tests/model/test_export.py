"""Exported models, compiled as C and run in SQLite and DuckDB, against the models themselves."""

import ctypes
import itertools
import shutil
import sqlite3
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt

FIXTURES = Path(__file__).parents[1] / "fixtures"
_numbers = itertools.count()


@pytest.fixture(params=["c", "sqlite", "duckdb"])
def run(request, tmp_path):
    """Gives an export's results for the rows of a frame."""
    if request.param == "c" and not shutil.which("cc"):
        pytest.skip("there is no C compiler")

    def in_c(model, rows, **options):
        source, library = (tmp_path / f"{next(_numbers)}{ending}" for ending in (".c", ".so"))
        source.write_text(model.export("c", **options), encoding="ascii")
        flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
        predict = ctypes.CDLL(str(library)).predict
        predict.restype, predict.argtypes = ctypes.c_double, [np.ctypeslib.ndpointer(float)]
        X = np.column_stack([as_numbers(model, rows[name]) for name in rows])
        return np.array([predict(row) for row in np.ascontiguousarray(X)])

    def in_sql(model, rows, **options):
        query = f"SELECT {model.export('sql', **options)} FROM given"
        if request.param == "duckdb":
            database = pytest.importorskip("duckdb").connect(config={"threads": 1})
            database.register("given", rows)
        else:
            rows.to_sql("given", database := sqlite3.connect(":memory:"), index=False)
        results = [
            np.nan if each is None else each for (each,) in database.execute(query).fetchall()
        ]
        database.close()
        return np.array(results)

    return in_c if request.param == "c" else in_sql


def as_numbers(model, column):
    """As the comment at the top of the C says."""
    levels = [name for name in model.inputs if name.startswith(f"{column.name}[")]
    if levels:
        number = {level: k for k, level in enumerate(levels)}
        return [np.nan if pd.isna(v) else number.get(f"{column.name}[{v}]", -1) for v in column]
    if column.dtype.kind == "M":
        return (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return column.astype(float)


def frame(X):
    return pd.DataFrame(X).add_prefix("x")


def check(run, model, rows, method="predict", pick=None, **options):
    with warnings.catch_warnings(action="ignore", category=nlt.ExtrapolationWarning):
        expected = getattr(model, method)(rows if model.features else rows.to_numpy())
    expected = expected if pick is None else expected[:, pick]
    size = np.nanmax(np.abs(expected))
    assert_allclose(run(model, rows, method=method, **options), expected, 1e-11, 1e-11 * size)


def test_timestamps_and_whole_numbers_keep_their_digits(run):
    t, k = np.array(list(itertools.product(1_700_000_000 + 10 * np.arange(7), range(-3, 4)))).T
    rows = pd.DataFrame({"t": t, "k": k, "on": k > 0})
    y = ((t - 1_700_000_030) / 30) ** 4 + k**3 / 2 + (k > 0)
    assert_allclose(run(nlt.fit_linreg(rows, y, 4), rows), y, atol=1e-11)


def test_thousands_of_terms(run, random):
    X = random.uniform(-1, 1, (40, 6))
    model = nlt.fit_linreg(X, random.normal(size=40), 8, alpha=1.0)
    assert len(model.w) == 3003
    check(run, model, frame(X))


def test_every_basis(run, random):
    for name in ("whitened-v1", "nodes-v1", "sparse-v2"):
        check(run, nlt.load(FIXTURES / f"{name}.npz"), frame(random.uniform(2.5, 3.5, (9, 2))))
    x = np.cos(np.linspace(0, np.pi, 200))
    check(run, nlt.fit_linreg(x, np.sin(20 * x), 30), frame(x))
    check(run, nlt.fit_linreg(x, x, 0), frame(x))
    # Many inputs in one term, where brackets would overflow SQLite's parser.
    X, terms = random.uniform(0.5, 1.5, (60, 40)), np.tri(40, dtype=int)
    check(run, nlt.fit_linreg(X, X[:, 0], terms=terms, alpha=1e-3), frame(X))


@pytest.mark.parametrize("maps", ["rank", "auto"])
def test_sparse_fits_beyond_their_ranges(maps, run, random):
    X = random.exponential(size=(300, 3))
    model = nlt.fit_sparse(X, np.log(X[:, 0]) * np.sin(X[:, 1]), maps=maps, max_terms=30)
    assert len(model.export("sql")) < 150_000
    check(run, model, frame(np.vstack([X, 100 * X, -X])))


@pytest.mark.parametrize("missing", ["drop", "indicate"])
@pytest.mark.parametrize("fit", [nlt.fit_linreg, nlt.fit_sparse])
def test_maps_levels_and_gaps(fit, missing, run):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.uniform(1, 30, (400, 4)), columns=["log", "rank", "clip", "cycle"])
    rows["site"], rows["grade"] = random.choice(["a", "b", "c"], 400), random.integers(1, 4, 400)
    y = np.log(rows["log"]) * (rows.site == "b") + np.sin(rows["cycle"]) * (rows.grade == 2)
    y += rows["rank"] * rows["clip"] / 500 + (rows.site == "c") * (rows.grade == 1)
    rows.loc[:9, "rank"], rows.loc[5:14, "site"] = np.nan, None
    maps = {**{name: name for name in rows.columns[:3]}, "cycle": ("cycle", 6.3)}
    model = fit(rows, y, 2, maps={**maps, "grade": "category"}, missing=missing)
    rows.loc[20:29, "site"], rows.loc[25:34, "grade"], rows.loc[40:44, "clip"] = "new", 7, 99
    rows.loc[50, "log"], rows.loc[51, "cycle"] = np.nan, -1e6
    rows.loc[50, "site"] = "b"
    check(run, model, rows[:60])


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata", "America/Lima"])
def test_dates(zone, run):
    times = ["1899-03-01", "1969-12-31 23:59:58.25", "2000-02-29 12:00:07", "2100-03-01 01:02"]
    times = pd.to_datetime(times, format="ISO8601")
    rows = pd.DataFrame({"when": times[1:].tz_localize(zone) if zone else times})
    for maps, y in ((None, np.arange(len(rows))), ({"when": ("cycle", 7e4)}, [3, 1, 4, 1])):
        check(run, nlt.fit_linreg(rows, y[: len(rows)], maps=maps), rows)


def test_names_and_levels_are_only_text(run):
    levels = ["a:b", "a.b", "a b", "it's", "A:B", '*/ "x"\n-- /* ??/', "\\", "größe"]
    x = np.arange(32)
    names = ['x" */ --\n\\', "select '/*'; ??/"]
    rows = pd.DataFrame({names[0]: x, names[1]: np.take(levels, x % 8)})
    model = nlt.fit_linreg(rows, x + 10 * (x % 8))
    assert_allclose(run(model, rows[:8].assign(**{names[0]: 1})), 1 + 10 * np.arange(8))


def test_classifiers(run, random):
    X = random.normal(size=(200, 2))
    score = X[:, 0] ** 2 + X[:, 1] + random.normal(size=200)
    model = nlt.fit_logreg(X, np.where(score > 1, 7, -2), 2)
    check(run, model, frame(X))
    check(run, model, frame(X), "decision_function")
    check(run, model, frame(30 * X), "predict_proba", 1)
    assert np.isnan(run(model, frame([[np.nan, 1.0], [0.0, 1.0]]))).tolist() == [True, False]
    labels = np.array(["it's", "low", "mid */", "top"])[np.digitize(score, [0, 1, 2])]
    model = nlt.fit_linreg(X, labels, 2, classify=True)
    found = run(model, frame(X))
    found = model.classes[found.astype(int)] if found.dtype == float else found
    assert found.tolist() == model.predict(X).tolist()
    check(run, model, frame(X), "decision_function", 1, target="low")


def test_links(run, random):
    X = random.normal(size=(100, 2))
    counts = random.poisson(np.exp(X[:, 0] / 2))
    check(run, nlt.fit_glm(X, counts, 2, loss="poisson"), frame(X))
    check(run, nlt.fit_logreg(X, np.minimum(counts, 2), 2), frame(X), "predict_proba", 2, target=2)


def test_one_of_several_targets(run, random):
    X = frame(random.normal(size=(30, 2)))
    model = nlt.fit_linreg(X, pd.DataFrame({"p": X.x0, "q": X.x1**2}), 2)
    check(run, model, X, pick=1, target="q")
    with pytest.raises(ValueError, match=r"target=.*\['p', 'q'\]"):
        run(model, X)


def test_terms_that_need_double_double(run):
    x = 1000 + np.linspace(-1, 1, 50)
    model = nlt.fit_linreg(x, np.sin(3 * x), terms=[0, 1, 2, 4, 5])
    assert "double-double" in model.report.solver
    check(run, model, frame(x))
    with pytest.raises(ValueError, match="twice the digits"):
        run(nlt.load(FIXTURES / "far-row-v2.npz"), frame(x))


def test_refusals():
    x, y = np.arange(1.0, 9), np.arange(8) % 3
    for model, arguments, message in [
        (nlt.fit_linreg(x, y, maps=np.sqrt), {"language": "c"}, "maps function"),
        (nlt.fit_linreg(x, y), {"language": "rust"}, "'c', 'excel', 'sql'"),
        (nlt.fit_linreg(x, y), {"language": "c", "method": "predict_proba"}, "logistic"),
        (nlt.fit_linreg({"a": x, "A": x**2}, y), {"language": "sql"}, "'a' and 'A'"),
        (nlt.fit_linreg({"a\0b": x}, y), {"language": "sql"}, "NUL"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.export(**arguments)


@pytest.mark.parametrize("run", ["sqlite", "duckdb"], indirect=True)
def test_blanks_around_a_level_are_ignored_as_in_the_fit(run):
    rows = pd.DataFrame({"site": ["a", "b\r\n", "\tc", "b\xa0", "\t", " a "]})
    model = nlt.fit_linreg(rows, y := [1, 5, 20, 5, 100, 1], missing="indicate")
    assert_allclose(run(model, rows), y)


@pytest.mark.parametrize("run", ["sqlite", "duckdb"], indirect=True)
def test_levels_that_are_numbers_match_as_in_predict(run):
    model = nlt.fit_linreg(pd.DataFrame({"g": pd.Categorical([0, 1.5, 20] * 2)}), [0, 3, 9] * 2)
    texts = ["other", "1.5a", "20+", "020", "2", "200", "20.00", "0.0", " 1.5", "20"]
    for column in (texts, pd.Categorical(texts)):
        assert_allclose(run(model, pd.DataFrame({"g": column})), [4] * 6 + [9, 0, 3, 9], atol=1e-12)
    assert_allclose(run(model, pd.DataFrame({"g": [20.0, 1.5, 2.0]})), [9, 3, 4])


def test_the_one_score_of_two_classes_takes_no_target():
    model = nlt.fit_logreg([1, 2, 3, 4], [0, 1, 0, 1])
    with pytest.raises(ValueError, match="one score, which is for 1"):
        model.export("c", method="decision_function", target=0)


@pytest.mark.parametrize("missing", ["error", "indicate"])
def test_duckdbs_nan_is_a_gap(missing, random):
    rows = pd.DataFrame({"x": random.random(60), "g": random.integers(0, 3, 60).astype(float)})
    y = rows.x + rows.g + random.normal(size=60)
    rows = rows.mask(random.random((60, 2)) < 0.2 * (missing == "indicate"))
    model = nlt.fit_linreg(rows, y, maps={"x": "rank", "g": "category"}, missing=missing)
    gaps = "(VALUES ('NaN'::DOUBLE, 1e0), (0.5e0, 'NaN'::DOUBLE), (NULL, 1), (0.5, NULL)) t(x, g)"
    found = pytest.importorskip("duckdb").sql(f"SELECT {model.export('sql')} FROM {gaps}")
    results = found.fetchall()
    assert results[:2] == results[2:] and ((None,) in results) == (missing == "error")


@pytest.mark.parametrize("run", ["sqlite", "duckdb"], indirect=True)
@pytest.mark.parametrize("levels", [np.float32([0.1, 0.2, 0.3]), ["a", "cafe\u0301", "\xe9"]])
def test_levels_in_single_precision_or_with_a_separate_accent(levels, run):
    rows = pd.DataFrame({"g": np.tile(levels, 2)})
    assert_allclose(run(nlt.fit_linreg(rows, y := [1, 3, 9] * 2, maps={"g": "category"}), rows), y)
