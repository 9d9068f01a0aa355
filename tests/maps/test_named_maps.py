import datetime
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import nltfast as nlt


@pytest.fixture
def table(random):
    rows = 240
    table = pd.DataFrame(
        {
            "size": random.lognormal(3, 1, rows),
            "hour": random.uniform(0, 24, rows),
            "income": random.lognormal(0, 2, rows),
            "age": random.uniform(20, 60, rows),
            "kind": random.choice(["a", "b"], rows),
        }
    )
    return table.assign(y=np.log(table["size"]) * np.sin(table.hour) + random.normal(size=rows))


MAPS = {"size": "log", "hour": ("cycle", 24), "income": "rank", 3: "clip"}


def test_log_and_cycle_are_the_fit_on_those_columns(table):
    angle = 2 * np.pi * table.hour / 24
    by_hand = np.column_stack([np.log(table["size"]), np.sin(angle), np.cos(angle)])
    X = table[["size", "hour"]]
    model = nlt.fit_linreg(X, table.y, 3, maps={"size": "log", "hour": ("cycle", 24)})
    plain = nlt.fit_linreg(by_hand, table.y, 3)
    assert model.inputs == ("log(size)", "sin(hour)", "cos(hour)")
    assert (len(model.w), model.report.dropped) == (plain.report.rank, ())
    assert_allclose(model.predict(X.assign(hour=X.hour + 48)), plain.predict(by_hand), atol=1e-9)
    assert_allclose(model.predict_interval(X), plain.predict_interval(by_hand), atol=1e-9)


def test_gradient_and_equation_see_through_the_maps(table):
    table.loc[::9, "size"] = np.nan
    X = table.drop(columns="y")
    model = nlt.fit_linreg(X, table.y, 2, maps=MAPS, missing="indicate")
    new = X[:40].assign(income=X.income[:40] * 1.001, age=np.linspace(0, 80, 40))
    slopes = model.gradient(new)
    assert slopes.shape == (40, 5)
    assert not slopes[:, 4].any()
    for j, name in enumerate(X.columns[:4]):
        up, down = (model.predict(new.assign(**{name: new[name] + h})) for h in (1e-7, -1e-7))
        assert_allclose(slopes[:, j], (up - down) / 2e-7, atol=1e-5, rtol=1e-5)
    assert_allclose(new.eval(model.equation()), model.predict(new), atol=1e-7)


def test_the_range_is_that_of_the_logarithm_in_the_columns_own_units():
    x = np.geomspace(1, 100, 30)
    model = nlt.fit_linreg({"x": x}, np.log(x) ** 2, 2, maps="log")
    assert model.predict({"x": 1000}) == pytest.approx(np.log(1000) ** 2)
    with pytest.warns(nlt.ExtrapolationWarning, match=r"'x' .* reaches 1e-05, .* on 1 to 100\."):
        model.predict({"x": 1e-5})


def test_a_logarithm_refuses_by_place(tmp_path):
    with pytest.raises(ValueError, match=r"row 2, column 'x': 0 is not positive"):
        nlt.fit_linreg({"x": [1, 2, 0, 4]}, [1, 2, 3, 4], maps="log")
    (path := tmp_path / "t.csv").write_text("x,y\n1,1\n2,3\n-999,3\n4,5\n")
    with pytest.raises(ValueError, match=r"line 4, column 'x': -999 is not positive"):
        nlt.fit_linreg(nlt.scan(path, target="y"), maps="log")
    model = nlt.fit_linreg(nlt.scan(path, target="y", na_values=-999), maps="log", missing="drop")
    assert_allclose(model.w, [1, 2 / np.log(2)])


def test_ties_get_their_mid_ranks():
    values, ranks = np.array([0.1, 0.3, 0.7, 1.1]), np.array([0.25, 0.65, 0.875, 0.975])
    counts = [500, 300, 150, 50]
    for model in (
        nlt.fit_linreg(values.repeat(counts), ranks.repeat(counts), maps="rank"),
        nlt.fit_linreg(values, ranks, maps="rank", sample_weight=counts),
    ):
        assert_allclose(model.w, [0, 1], atol=1e-12)
        for x in (np.nextafter(values, 0), np.nextafter(values, 2)):
            assert_allclose(model.predict(x), ranks, atol=1e-12)
        assert_allclose(model.predict([-1e9, 0.2, 1e9]), [0.25, 0.45, 0.975])


def test_ranks_are_from_all_rows_however_they_are_cut(random):
    x = np.sort(np.r_[random.lognormal(0, 3, 40_000), np.ones(10_000)])
    frame = pd.DataFrame({"x": x, "y": (stats.rankdata(x) - 0.5) / len(x)})
    whole = nlt.fit_linreg(nlt.scan(frame, target="y"), maps="rank")
    parts = nlt.fit_linreg(nlt.scan(dd.from_pandas(frame, npartitions=3), target="y"), maps="rank")
    assert np.abs(whole.predict(frame) - frame.y).max() < 0.01
    assert_allclose(parts.predict(frame), whole.predict(frame), atol=1e-12)


def test_clip_and_sparse_matrices():
    x = np.array([[0.0], [1], [0], [3]])
    for X in (x, sparse.csr_array(x)):
        model = nlt.fit_linreg(X, 2 * x[:, 0], maps="clip")
        assert_allclose(model.predict([-50, 2, 50]), [0, 4, 6], atol=1e-12)


def test_gaps_are_filled_with_the_mean_and_flagged(table):
    X = table[["age", "size", "kind"]].copy()
    X.loc[::5, "age"], X.loc[::7, "kind"] = np.nan, None
    weight = 1.0 + np.arange(len(X)) % 3
    mean = np.average(X.age.dropna(), weights=weight[X.age.notna()])
    by_hand = np.column_stack(
        [X.age.fillna(mean), X.age.isna(), X["size"], X.kind == "b", X.kind.isna()]
    ).astype(float)
    model = nlt.fit_linreg(X, table.y, missing="indicate", sample_weight=weight)
    assert model.term_names == ("1", "age", "missing(age)", "size", "kind[b]", "missing(kind)")
    assert_allclose(model.w, nlt.fit_linreg(by_hand, table.y, sample_weight=weight).w)
    curved = nlt.fit_linreg(X, table.y, 2, missing="indicate")
    assert not curved.report.dropped
    assert curved.E_in == pytest.approx(nlt.fit_linreg(by_hand, table.y, 2).E_in)
    new = pd.DataFrame({"age": 30, "size": [np.nan, np.average(X["size"], 0, weight)], "kind": "a"})
    with pytest.warns(nlt.ExtrapolationWarning, match="'size' is missing in 1 row"):
        gap, filled = model.predict(new)
    assert gap == pytest.approx(filled)


def test_gaps_are_dropped_or_refused():
    X, y = np.array([0, 1, np.nan, 3, 4]), np.array([1, 3, 9, 7, np.nan])
    model = nlt.fit_linreg(X, y, missing="drop")
    assert (model.report.rows, model.report.missing) == (3, 2)
    assert_allclose(model.predict(X), [1, 3, np.nan, 7, 9])
    with pytest.raises(ValueError, match=r"X has NaN .* row 2.*missing='indicate'"):
        nlt.fit_linreg(X, y)
    with pytest.raises(ValueError, match=r"y has NaN .* row 4"):
        nlt.fit_linreg(X, y, missing="indicate")
    both = nlt.fit_linreg(nlt.scan(np.c_[X, y], target=1, missing="drop"), missing="indicate")
    assert_allclose(both.predict(X), [1, 3, 9, 7, 9])


DAYS = np.datetime64("2024-03-01T06:30:00.125") + np.arange(60) * np.timedelta64(1, "D")


def written(folder, texts):
    (folder / "t.csv").write_text("t,y\n" + "".join(f"{t},{k}\n" for k, t in enumerate(texts)))
    return nlt.scan(folder / "t.csv", target="y")


def in_parquet(folder):
    pd.DataFrame({"t": IN_TOKYO, "y": range(60)}).to_parquet(folder / "t.parquet")
    return nlt.scan(folder / "t.parquet", target="y")


IN_TOKYO = pd.Series(DAYS, name="t").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
DATES = {
    "ns": lambda _: DAYS.astype("M8[ns]"),
    "us": lambda _: pd.DataFrame({"t": DAYS.astype("M8[us]")}),
    "zone": lambda _: IN_TOKYO,
    "objects": lambda _: DAYS.tolist(),
    "objects with a zone": lambda _: IN_TOKYO.astype(object),
    "polars": lambda _: pl.from_pandas(IN_TOKYO.to_frame()),
    "arrow": lambda _: pa.table(IN_TOKYO.to_frame()),
    "arrow in pandas": lambda _: pa.table(IN_TOKYO.to_frame()).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "text": lambda _: pd.DataFrame({"t": DAYS.astype(str)}),
    "csv": lambda folder: written(folder, DAYS),
    "csv with slashes": lambda folder: written(folder, [str(t).replace("-", "/") for t in DAYS]),
    "csv with zones": lambda folder: written(folder, [f"{DAYS[0]}Z", *IN_TOKYO[1:]]),
    "parquet": in_parquet,
}


@pytest.mark.parametrize("kind", DATES)
def test_a_date_is_the_same_instant_in_any_form(kind, tmp_path):
    model, X = nlt.fit_linreg(DAYS, np.arange(60) ** 2, 2), DATES[kind](tmp_path)
    assert model.predict(X).tobytes() == model.predict(DAYS).tobytes()
    line = nlt.fit_linreg(X, None if isinstance(X, nlt.Source) else np.arange(60))
    assert line.w[1] == pytest.approx(1 / 86400)


def test_days_durations_and_their_cycles():
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(k) for k in range(70)]
    y = np.sin(2 * np.pi * np.arange(70) / 7 + 1)
    model = nlt.fit_linreg(days, y, maps={0: ("cycle", datetime.timedelta(weeks=1))})
    assert_allclose(model.predict(np.array(days, "M8[D]") + 700), y, atol=1e-12)
    assert nlt.fit_linreg(np.arange(5).astype("m8[m]"), np.arange(5)).w[1] == pytest.approx(1 / 60)


def test_what_is_wrong_with_dates_is_named(tmp_path):
    model = nlt.fit_linreg(DAYS, np.arange(60))
    with pytest.raises(ValueError, match=r"row 0, column 0 .*: '17' is not a date"):
        model.predict([17])
    with pytest.warns(nlt.ExtrapolationWarning, match=r"reaches 2030-01-01, .* on 2024-03-01T"):
        model.predict(["2030-01-01"])
    with pytest.raises(ValueError, match=r"line 2, column 't': '01/02/2024' is not a date.*ISO"):
        nlt.fit_linreg(written(tmp_path, ["01/02/2024", "02/02/2024"] * 9))
    with_gap = np.array([*DAYS[:59], np.datetime64("NaT")], object)
    with pytest.raises(ValueError, match=r"missing value\) in row 59"):
        nlt.fit_linreg(with_gap, np.arange(60))
    assert nlt.fit_linreg(with_gap, np.arange(60), missing="drop").report.missing == 1
    with pytest.warns(nlt.AccuracyWarning, match="Subtract the first date"):
        nlt.fit_linreg(DAYS[0] + np.arange(50).astype("m8[ns]") * 100, np.arange(50))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maps": "sqrt"}, "maps must be None, .* got 'sqrt'"),
        ({"maps": "auto"}, "Only fit_sparse"),
        ({"maps": {"z": "log"}}, "no column 'z'"),
        ({"maps": {"x": "log", 0: "clip"}}, "names column 'x' twice"),
        ({"maps": {"x": ("cycle", 0)}}, r"period of maps\['x'\]"),
        ({"maps": {"x": np.sqrt}}, "pass it as maps itself"),
        ({"missing": "fill"}, "missing must be one of"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        nlt.fit_linreg({"x": [1, 2, 3]}, [1, 2, 3], **options)


def test_a_stored_model_with_every_map():
    model = nlt.load(Path(__file__).parents[1] / "fixtures" / "maps-v2.npz")
    new = {"size": np.e, "hour": 6, "income": 1e9, "age": 99, "kind": "b", "day": "1970-01-02"}
    assert model.predict(new) == pytest.approx([1 + 2 + 3 * 39.5 / 40 + 4 * 39 + 5 + 6])


def test_a_summary_takes_no_maps():
    with pytest.raises(ValueError, match="takes no others"):
        nlt.fit_linreg(nlt.summarize([1, 2, 3], [1, 2, 3]), maps="log")


def test_a_killed_fit_resumes_with_its_maps(table, tmp_path, monkeypatch):
    from nltfast._design.design import Design
    from nltfast._design.maps.survey import SurveyColumns

    def fit(**changes):
        options = {"maps": MAPS, "checkpoint": tmp_path / "job", "checkpoint_every": 0, **changes}
        return nlt.fit_linreg(nlt.scan(table, target="y"), Q=2, **options)

    def interrupt(*_):
        raise KeyboardInterrupt

    wanted = fit()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Design, "gram", interrupt)
        fit()
    with pytest.raises(ValueError, match="Changed: maps"):
        fit(maps={"size": "log"})
    monkeypatch.setattr(SurveyColumns, "step", interrupt)
    assert fit().w.tobytes() == wanted.w.tobytes()


def test_a_sweep_maps_its_validation_rows(table):
    X, y = table[["size", "kind"]], table.y
    held = X[200:], y[200:]
    sweep = nlt.sweep_Q(X[:200], y[:200], 2, maps={"size": "log"}, validation=held)
    models = [nlt.fit_linreg(X[:200], y[:200], Q, maps={"size": "log"}) for Q in range(3)]
    assert_allclose(sweep.table["E_val"], [model.error(*held) for model in models])
    assert sweep.table["D"].tolist() == [1, 3, 5]


def test_ambiguous_maps_are_refused():
    with pytest.raises(ValueError, match="position or the one with that label"):
        nlt.fit_linreg(pd.DataFrame({1: [1, 2], 2: [3, 5]}), [1, 2], maps={1: "log"})
    with pytest.raises(ValueError, match="period of 24 would be in seconds"):
        nlt.fit_linreg(DAYS, np.arange(60), maps={0: ("cycle", 24)})
    with pytest.raises(ValueError, match="leaves out the dates"):
        nlt.fit_linreg(DAYS, np.arange(60), maps=("cycle", 604800))


def test_periods_are_the_dates_at_which_they_begin():
    months = pd.DataFrame({"t": pd.period_range("2024-01", periods=3, freq="M")})
    model = nlt.fit_linreg(months, [0, 31, 60])
    assert model.predict({"t": "2024-01-11"}) == pytest.approx([10])


def test_an_estimator_scores_the_rows_that_it_can_predict():
    from nltfast.estimators import PocketClassifier, PolynomialRegressor

    X = np.array([[0], [1], [np.nan], [3], [4]])
    for estimator, y in ((PolynomialRegressor, [1, 3, 0, 7, 9]), (PocketClassifier, list("aabbb"))):
        assert estimator(1, missing="drop").fit(X, y).score(X, y) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "field"), [("hour",) * 2, ("weekday", "day_of_week"), ("month",) * 2]
)
def test_the_parts_of_a_date_go_by_its_own_clock(name, field):
    t = pd.Series(pd.date_range("2024-01-01", periods=300, freq="29h", tz="America/New_York"))
    y = 2.0 * getattr(t.dt, field)
    model = nlt.fit_linreg(t.to_frame("t"), y, maps=name)
    assert model.term_names == ("1", f"{name}(t)")
    assert_allclose(model.w, [0, 2], atol=1e-10)
    assert_allclose(model.predict(t.dt.tz_convert("UTC").to_frame("t")), y, atol=1e-10)
    with pytest.raises(ValueError, match="is for dates"):
        nlt.fit_linreg(y, y, maps={0: name})
