"""Stored files: each released version stays readable, and damage gets a clear error."""

import contextlib
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt

FIXTURES = Path(__file__).parents[1] / "fixtures"
# Written with each fixture, and never changed.
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_released_models_open_whole(name):
    path, expected = FIXTURES / name, EXPECTED["models"][name]
    model = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else nlt.load(path)
    assert_allclose(model.decision_function(EXPECTED["X"]), expected["values"], rtol=1e-11)
    assert_allclose(model.w, expected["w"], rtol=1e-13)
    assert_allclose(model.E_in, expected["E_in"], rtol=0)
    assert list(model.term_names) == expected["term_names"]
    assert (model.report.solver, model.report.rank) == (expected["solver"], expected["rank"])
    if "labels" in expected:
        assert model.predict(EXPECTED["X"]).tolist() == expected["labels"]
    if "low" in expected:
        assert_allclose(model.predict_interval(EXPECTED["X"])[0], expected["low"], rtol=1e-9)
    if "stderr" in expected:
        assert_allclose(model.stderr, np.array(expected["stderr"], float), rtol=1e-9)


def test_released_pickles_of_sweeps_open_whole():
    """Of y = 1 + x² on x = 0..9, over the terms 1, x, x² and x⁴."""
    sweep = pickle.loads((FIXTURES / "sweep-v1.pickle").read_bytes())
    assert (sweep.best_Q, sweep.best_l1) == (2, 0) and "<- best" in str(sweep)
    for copy in (sweep, pickle.loads(pickle.dumps(sweep))):
        assert_allclose(copy.model(1).w, [-11, 9])
        assert_allclose(copy.model(4).predict([5]), [26])
        assert_allclose(copy.model(0).stderr, [np.std(np.arange(10) ** 2, ddof=1) / 10**0.5])


def test_a_released_summary_adds_to_a_new_one():
    """It holds y = 1 + x² on x = 0..9."""
    total = nlt.load(FIXTURES / "summary-v1.npz") + nlt.summarize([20, 30], [401, 901], 2)
    assert total.rows == 12
    assert_allclose(nlt.fit_linreg(total, Q=2).w, [1, 0, 1], atol=1e-11)
    total += nlt.summarize([np.nan], [5], 2, missing="indicate")
    assert_allclose(nlt.fit_linreg(total, Q=2).predict([3, np.nan]), [10, 5])


def test_stored_summaries_and_groups_of_a_table():
    """Both hold y = 2x + (g == "b") on x = 0..8 and a gap, in which 2x is 7."""
    rows = pd.DataFrame({"g": ["b", "b", "a"], "x": [3, np.nan, 4]})
    groups = nlt.load(FIXTURES / "groups-v2.npz")
    assert_allclose(groups.predict(rows, rows.g), [7, 8, 8])
    new = nlt.summarize(pd.DataFrame({"g": ["c", "c"], "x": [1, 12]}), [7, 29])
    model = nlt.fit_linreg(nlt.load(FIXTURES / "summary-v2.npz") + new)
    assert_allclose(model.predict(rows.assign(g=["c", "b", "a"])), [11, 8, 8])


def test_a_released_checkpoint_knows_its_call(tmp_path):
    path = tmp_path / "job"
    path.write_bytes((FIXTURES / "checkpoint-v1.npz").read_bytes())
    x, y = np.arange(20.0), np.arange(20) % 3 == 0
    unbroken = nlt.fit_logreg(x, y, 2)
    with pytest.raises(ValueError, match="alpha"):
        nlt.fit_logreg(x, y, 2, alpha=1, checkpoint=path)
    assert_allclose(nlt.fit_logreg(x, y, 2, checkpoint=path).w, unbroken.w)
    assert not path.exists()


@pytest.fixture
def saved(tmp_path):
    nlt.fit_linreg([0, 1, 2, 3], [1, 0, 4, 9], 2).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_an_interrupt_between_opening_a_member_and_writing_it_is_heard(saved, monkeypatch):
    model, before, opened, members = nlt.load(saved), saved.read_bytes(), zipfile.ZipFile.open, []

    def interrupted(*arguments, **options):
        members.append(opened(*arguments, **options))
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "open", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.save(saved)
    assert saved.read_bytes() == before
    with contextlib.suppress(AttributeError):  # Its file is gone.
        members[0].close()


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for size in range(0, len(whole), 37):
        saved.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            nlt.load(saved)


def test_a_changed_byte_never_changes_the_model(saved):
    whole, expected = saved.read_bytes(), pickle.dumps(nlt.load(saved))
    for place in range(0, len(whole), 3):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert pickle.dumps(nlt.load(saved)) == expected
        except ValueError as error:
            assert "damaged" in str(error)


def rewrite(path, arrays=(), **changes):
    with np.load(path) as stored:
        members = dict(stored)
    header = json.dumps(json.loads(members["header"].tobytes()) | changes)
    np.savez(path, **members | dict(arrays) | {"header": np.frombuffer(header.encode(), np.uint8)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: rewrite(path, version=99), "newer nltfast"),
        (lambda path: rewrite(path, basis={"terms": {"d": 1, "Q": 7}}), "damaged"),
        (lambda path: rewrite(path, kind="checkpoint", version=1), "checkpoint, not a model"),
        (lambda path: rewrite(path, {"w": np.array([{}])}), "damaged"),
        (lambda path: np.savez(path, w=[1, 2]), "not an nltfast"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "not an nltfast"),
    ],
)
def test_other_files_are_refused(saved, spoil, message):
    spoil(saved)
    with pytest.raises(ValueError, match=message):
        nlt.load(saved)


def test_headers_are_strict_json(tmp_path, random):
    """Numbers that are not finite come back as they were."""
    X = random.uniform(1, 2, (40, 2))
    y = X[:, 0] + random.normal(0, 0.1, 40)

    def near(X):
        return np.log(X - 1 + 1e-3)

    known, lasso = nlt.fit_linreg(X, y, sigma=0.1), nlt.fit_linreg(X, y, l1=1.0)
    others = nlt.fit_linreg(X, y, maps=near), nlt.summarize(X, y), nlt.fit_groups(X, y, y > 1.5)
    for k, saved in enumerate([known, lasso, *others]):
        saved.save(tmp_path / f"{k}.npz")
        with np.load(tmp_path / f"{k}.npz") as members:
            json.loads(members["header"].tobytes(), parse_constant=pytest.fail)
    assert nlt.load(tmp_path / "0.npz").describe().freedom == np.inf
    assert np.isnan(nlt.load(tmp_path / "1.npz").report.condition)
