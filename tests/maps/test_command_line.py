import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._cli import main


@pytest.fixture
def table(random, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(
        {
            "a=b": random.lognormal(size=200),
            "hour": random.integers(24, size=200),
            "region": random.choice(["EU", "US", None], 200),
            "day": pd.date_range("2024-01-01", periods=200),
        }
    )
    table["y"] = np.log(table["a=b"]) * (table.region == "EU") + np.sin(table.hour * np.pi / 12)
    table.loc[7, "y"] = np.nan
    table.to_csv("t.csv", index=False)
    return table


FLAGS = ["--maps", "a=b=log", "--maps", "hour=cycle:24", "--missing", "indicate", "-o", "m.npz"]


@pytest.mark.parametrize("command", [["fit"], ["sweep"], ["fit", "--learner", "sparse"]])
def test_a_saved_model_scores_the_raw_file(command, table, capsys):
    arguments = [*command, "t.csv", "--target", "y", "-Q", "2", *FLAGS]
    assert main(arguments) == 1
    assert "line 9, column 'y': the value is missing" in capsys.readouterr().err
    assert main([*arguments, "--missing", "drop"]) == 0
    assert nlt.load("m.npz").inputs[:3] == ("log(a=b)", "sin(hour)", "cos(hour)")
    assert main(["predict", "m.npz", "t.csv", "-o", "p.npy"]) == main(["show", "m.npz"]) == 0
    assert_allclose(np.delete(np.load("p.npy"), 7), table.y.dropna(), atol=1e-7)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--maps", "sqrt"], "'sqrt' is no map"),
        (["--maps", "log", "--maps", "hour=rank"], "COLUMN=MAP once for each"),
        (["--maps", "hour=cycle:7d"], "in seconds"),
        (["--maps", "hours=rank"], "no column 'hours'"),
        ([], '--missing="indicate" keeps them'),
    ],
)
def test_bad_flags(flags, message, table, capsys):
    assert main(["fit", "t.csv", "--target", "y", *flags]) in (1, 2)
    assert message in capsys.readouterr().err
