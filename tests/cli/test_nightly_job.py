"""The commands of the guide run, and on a cluster they outlive a kill."""

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt
from nltfast._cli import main
from nltfast._support.archive import read_archive

GUIDE = (Path(__file__).parents[2] / "docs/how-to/batch-job.md").read_text(encoding="utf-8")
SCRIPT = "".join(re.findall(r"^```sh\n(.*?)^```", GUIDE, re.M | re.S)).replace("\\\n", "")
FIT, PREDICT, SUMMARIZE, FIT_SUMMARIES = (shlex.split(line)[1:] for line in SCRIPT.splitlines())


@pytest.fixture(autouse=True)
def days(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"^```python\n(.*?)^```", GUIDE, re.M | re.S)[0], {})


def finished_passes():
    path = Path("fit.ckpt")
    return len(read_archive(path, "checkpoint")[0]["finished"]) if path.exists() else 0


def test_the_job_on_a_cluster_is_killed_and_resumed(capfd):
    loopback = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", **loopback
    ) as cluster:
        there = ["--scheduler", cluster.scheduler_address, "--checkpoint-every", "0"]
        with subprocess.Popen([sys.executable, "-m", "nltfast", *FIT, *there]) as job:
            while job.poll() is None and finished_passes() < 2:
                time.sleep(0.01)
            job.kill()
        assert finished_passes() >= 2 and not Path("model.npz").exists()
        assert main([*FIT, *there]) == 0
        assert main([*FIT, *there, "-o", "unbroken.npz"]) == 0
        assert main([*SUMMARIZE, *there]) == 0
    assert np.array_equal(nlt.load("model.npz").w, nlt.load("unbroken.npz").w)
    assert main(PREDICT) == main(FIT_SUMMARIES) == 0
    assert capfd.readouterr().err == "" and not list(Path().glob("*.ckpt*"))

    rows, scores = (
        pd.read_csv("days/3.csv", dtype={"policy": str}),
        pd.read_parquet("scores.parquet"),
    )
    assert scores.policy.tolist() == rows.policy.tolist()
    assert scores.prediction.sum() == pytest.approx(rows.claims.sum(), rel=0.15)
    parts = scores.base + scores.filter(like="contribution").sum(axis=1)
    assert_allclose(np.exp(parts), scores.prediction)
    assert nlt.load("trend.npz").report.rows == 400
