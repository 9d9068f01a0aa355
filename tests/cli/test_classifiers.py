"""Classes, class weights, probabilities and intervals on the command line."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import nltfast as nlt
from nltfast._cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        return capsys.readouterr()[bool(status)]

    return run


@pytest.fixture
def frame(run, random):
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "u", "v"])
    frame["number"] = np.digitize(frame.a + frame.u, [-1, 0.5])
    frame["word"], frame["flag"] = np.array(["=x", "a=b", "c,d"])[frame.number], frame.number > 1
    frame.to_csv("data.csv", index=False)
    return frame


def read(path):
    if path.endswith(".npy"):
        return None, np.load(path)
    table = pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)
    return list(table), table.to_numpy()


@pytest.mark.parametrize("ending", ["csv", "npy", "parquet"])
def test_labels_and_probabilities(run, frame, ending):
    run("fit data.csv --target word --features a --learner logreg -o model")
    model = nlt.fit_logreg(frame[["a"]], frame.word)
    run(f"predict model data.csv --proba -o out.{ending}")
    names, values = read(f"out.{ending}")
    assert names in (None, ["probability_=x", "probability_a=b", "probability_c,d"])
    assert_allclose(values, softmax(model.decision_function(frame[["a"]]), axis=1))
    run(f"predict model data.csv -o out.{ending}")
    labels = [label.removeprefix("'") for label in read(f"out.{ending}")[1].ravel()]
    assert labels == model.predict(frame[["a"]]).tolist()
    assert "c,d" in run("show model")


@pytest.mark.parametrize("ending", ["csv", "npy", "parquet"])
@pytest.mark.parametrize("targets", ["u", ["u", "v"]])
def test_intervals(run, frame, ending, targets):
    model = nlt.fit_linreg(frame[["a"]], frame[targets], 2)
    model.save("model")
    frame.mask(frame == frame.a[3]).to_csv("data.csv", index=False)
    run(f"predict model data.csv --interval 0.9 --missing drop -o out.{ending}")
    names, values = read(f"out.{ending}")
    parts = model.predict(frame[["a"]]), *model.predict_interval(frame[["a"]], 0.9)
    expected = np.stack(parts, axis=-1).reshape(200, -1)
    expected[3] = np.nan
    assert_allclose(values, expected)
    several = [f"{kind}_{name}" for name in "uv" for kind in ("prediction", "low", "high")]
    assert names in (None, ["prediction", "low", "high"] if targets == "u" else several)


@pytest.mark.parametrize(
    ("target", "flags", "class_weight"),
    [
        ("word", "balanced", "balanced"),
        ("word", "a=b=3 --class-weight c,d=0.5", {"a=b": 3, "c,d": 0.5}),
        ("number", "2=3", {2: 3}),
        ("flag", "True=3", {True: 3}),
    ],
)
def test_class_weights_and_the_metric(run, frame, target, flags, class_weight):
    given = (
        f"data.csv --target {target} --features a --learner logreg --json --class-weight {flags}"
    )
    options = {"learner": "logreg", "class_weight": class_weight, "metric": "loss"}
    expected = nlt.sweep_Q(frame.a, frame[target], 1, **options)
    assert_allclose(json.loads(run(f"fit {given}"))["w"], expected.model(1).w, atol=1e-7)
    table = json.loads(run(f"sweep {given} -Q 1 --metric loss"))["table"]
    assert_allclose([row["E_val"] for row in table], expected.table["E_val"])


def test_the_band_of_the_mean(run, frame):
    (model := nlt.fit_glm(frame[["a"]], frame.u**2, loss="poisson")).save("model")
    run("predict model data.csv --interval 0.9 -o counts.csv")
    assert_allclose(read("counts.csv")[1][:, 1:].T, model.predict_interval(frame, 0.9))
    run("predict model data.csv --interval 0.9 --kind mean -o out.csv")
    assert_allclose(read("out.csv")[1][:, 1:].T, model.predict_interval(frame, 0.9, kind="mean"))


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit data.csv --target u --class-weight balanced", 2, "needs --learner logreg"),
        ("fit data.csv --target u --class-weight 3", 2, "LABEL=WEIGHT"),
        ("fit data.csv --target u --class-weight a=b", 2, "'b' is not a valid float"),
        ("predict model data.csv --proba", 1, "Only a logistic model"),
        ("predict model data.csv --kind mean", 2, "needs --interval"),
        ("predict model data.csv --interval 95", 2, "range"),
        ("predict model data.csv --interval 0.9 --proba", 2, "for a regression"),
    ],
)
def test_refusals(run, frame, line, status, message):
    nlt.fit_linreg(frame[["a"]], frame.u).save("model")
    assert message in run(line, status)
