"""Whatever the package prints, prints, where standard output is not UTF-8."""

import io
import sys

import numpy as np
import pandas as pd
import pytest

import nltfast as nlt
from nltfast import _cli

x = np.arange(12.0)
TABLE = pd.DataFrame({"温度": x, "копия": 2 * x, "é": x % 3, "χ": x + (-1) ** x})


@pytest.fixture(params=["cp1252", "ascii"])
def printed(request, monkeypatch):
    def run(action):
        stream = io.TextIOWrapper(io.BytesIO(), request.param)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            action()
            stream.flush()
        return stream.buffer.getvalue()

    return run


def test_our_own_words_need_no_escapes(printed):
    wide = np.random.default_rng(0).normal(size=(40, 10))
    for result in (
        nlt.fit_linreg(x, TABLE["χ"].to_numpy(), sigma=1.0).describe(),
        nlt.fit_linreg(np.c_[wide, wide.sum(axis=1)], wide**2).describe(),
        nlt.fit_logreg(x, x % 3).describe(),
        nlt.price(3, 4, 1000),
    ):
        text = printed(lambda: print(result))  # noqa: B023
        assert text.isascii() and b"\\" not in text


def test_users_names_are_escaped(printed):
    from nltfast.estimators import PolynomialRegressor

    source, labels = nlt.scan(TABLE, target="χ"), np.where(x % 2, "温", "é")
    model, classifier = nlt.fit_linreg(source), nlt.fit_logreg(x, labels)
    for result in (
        source,
        model.describe(),
        model.report,
        nlt.fit_linreg(TABLE[["温度"]], x).sobol(),
        classifier,
        classifier.describe(),
        PolynomialRegressor(maps={"温度": "log"}),
    ):
        assert b"\\u" in printed(lambda: print(result, repr(result)))  # noqa: B023


def test_the_command_line(printed, tmp_path):
    TABLE.to_csv(tmp_path / "rows.csv", index=False)
    data, model = str(tmp_path / "rows.csv"), str(tmp_path / "model.npz")
    commands = [
        ["fit", data, "--target", "χ", "-o", model],
        ["sweep", data, "--target", "χ", "-Q", "1"],
        ["show", model],
        ["predict", model, data],
        ["--help"],
        *([name, "--help"] for name in _cli.commands.commands),
    ]
    statuses = []
    for command in commands:
        assert printed(lambda: statuses.append(_cli.main(command)))  # noqa: B023
    assert not any(statuses)
