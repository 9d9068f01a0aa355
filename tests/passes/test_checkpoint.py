"""A killed fit resumes to the same bits, and never on other data or options."""

import contextlib
import errno
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import nltfast as nlt
from nltfast._cli import main
from nltfast._passes import engines, job
from nltfast._sources.blocks import BlockSpec

CALLS = {
    "linreg": lambda data, **how: nlt.fit_linreg(data, Q=3, **how),
    "logreg": lambda data, **how: nlt.fit_logreg(data, Q=2, tol=1e-3, **how),
    "pocket": lambda data, **how: nlt.fit_pocket(data, Q=2, max_updates=300, **how),
    "cyclic": lambda data, **how: nlt.fit_pocket(data, Q=2, max_updates=200, order="cyclic", **how),
    "sweep": lambda data, **how: nlt.sweep_Q(data, Qs=3, alphas=(0, 1), **how),
    "sweep of logreg": lambda data, **how: nlt.sweep_Q(
        data, Qs=[1], learner="logreg", cv=2, tol=0.01, **how
    ),
    "summary": lambda data, **how: nlt.fit_linreg(nlt.summarize(data, Q=2, **how), Q=2),
}


def make_table(random, rows):
    X = random.normal(size=(rows, 2))
    return np.c_[X, np.sign((X**2).sum(axis=1) - 1.4 + random.logistic(0, 0.4, rows))]


@pytest.fixture
def table(random):
    return make_table(random, 3000)


@pytest.fixture
def path(table, tmp_path):
    np.save(tmp_path / "rows.npy", table)
    return tmp_path / "rows.npy"


@pytest.fixture
def checkpoint(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work" / "fit.ckpt"


@pytest.fixture
def blocks(monkeypatch):
    """Makes blocks small, and counts them. `before[n]` is called ahead of block n."""
    monkeypatch.setattr(job, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # Slow, and no kill can tell.
    original = BlockSpec.block

    class Blocks:
        def restart(self, before=None):
            self.count, self.before = 0, before or {}

    def block(spec, piece, start):
        counter.count += 1
        counter.before.get(counter.count, lambda: None)()
        return original(spec, piece, start)

    counter = Blocks()
    counter.restart()
    monkeypatch.setattr(BlockSpec, "block", block)
    return counter


def bits(result):
    if isinstance(result, nlt.Sweep):
        return result.table.tobytes(), bits(result.best)
    return result.w.tobytes(), result.E_in, repr(result.report), result.report.history


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def press_ctrl_c():
    raise KeyboardInterrupt


def run_until_killed(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == -signal.SIGKILL


def interrupt(blocks, call, at=8):
    blocks.restart({at: press_ctrl_c})
    with pytest.raises(KeyboardInterrupt):
        call()
    blocks.restart()


@pytest.mark.parametrize("name", CALLS)
def test_kill_at_any_block_resumes_to_the_same_bits(name, path, checkpoint, blocks):
    def call(**how):
        return CALLS[name](nlt.scan(path, target=-1), threads=1, **how)

    unbroken, total = bits(call()), blocks.count
    for moment in (1, total // 2, total):
        blocks.restart({moment: die})
        run_until_killed(lambda: call(checkpoint=checkpoint, checkpoint_every=0))
        assert checkpoint.exists()
        blocks.restart()
        assert bits(call(checkpoint=checkpoint)) == unbroken
        # Only blocks in flight, and the cyclic path's own short reads, are done again.
        assert blocks.count <= total - moment + (16 if name == "cyclic" else 5)
        assert not list(checkpoint.parent.iterdir())


@pytest.mark.parametrize(("rows", "count"), [(256 * 3 + 20, 5), (256 * 4 + 200, 6)])
def test_last_blocks_that_are_cut_resume(rows, count, table, checkpoint, blocks, monkeypatch):
    monkeypatch.setattr(engines, "FEW_ROWS", 0)

    def summary(**how):
        return nlt.summarize(table[:rows, :2], table[:rows, 2], 2, threads=1, **how)

    unbroken = bits(nlt.fit_linreg(summary(), Q=2))
    assert blocks.count == count
    for moment in range(2, count + 1):
        interrupt(blocks, lambda: summary(checkpoint=checkpoint), moment)
        assert bits(nlt.fit_linreg(summary(checkpoint=checkpoint), Q=2)) == unbroken
        assert blocks.count == count - moment + 1


@pytest.mark.parametrize("write", [1, 2, 7])
def test_kill_while_the_checkpoint_is_written(write, path, checkpoint, blocks):
    def work():
        calls = itertools.count(1)
        os.fsync = lambda _: next(calls) == write and die()
        CALLS["logreg"](nlt.scan(path, target=-1), checkpoint=checkpoint, checkpoint_every=0)

    unbroken = bits(CALLS["logreg"](nlt.scan(path, target=-1)))
    run_until_killed(work)
    assert list(checkpoint.parent.glob(".*.part"))
    assert bits(CALLS["logreg"](nlt.scan(path, target=-1), checkpoint=checkpoint)) == unbroken
    assert not list(checkpoint.parent.iterdir())


@pytest.mark.parametrize("kind", ["csv", "parquet", "array"])
@pytest.mark.parametrize("missing", ["error", "drop"])
def test_many_interruptions_with_any_threads(kind, missing, table, tmp_path, checkpoint, blocks):
    frame = pytest.importorskip("pandas").DataFrame(table, columns=["a", "b", "y"])
    if missing == "drop":
        frame.loc[::7, "b"] = np.nan
    data = frame.to_numpy() if kind == "array" else tmp_path / f"*.{kind}"
    for first in range(0, 3000, 1100) if kind != "array" else ():
        getattr(frame[first : first + 1100], f"to_{kind}")(tmp_path / f"{first}.{kind}")

    def call(**how):
        return CALLS["logreg"](nlt.scan(data, target=-1, missing=missing), **how)

    unbroken = call()
    for threads in (1, 2, 1, 3):
        interrupt(blocks, lambda n=threads: call(checkpoint=checkpoint, threads=n), at=17)
    resumed = call(checkpoint=checkpoint)
    assert bits(resumed) == bits(unbroken)
    subsamples = (each._fitted.domain.evidence.subsample.X for each in (resumed, unbroken))
    assert np.array_equal(*subsamples)
    assert unbroken.report.missing == (429 if missing == "drop" else 0)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_the_command_line_resumes_after_a_signal(stop, random, tmp_path, checkpoint):
    np.save(tmp_path / "rows.npy", make_table(random, 30_000))
    model = tmp_path / "model.npz"
    unbroken = nlt.fit_pocket(nlt.scan(tmp_path / "rows.npy", target=-1), Q=3, max_updates=1500)
    command = ["fit", tmp_path / "rows.npy", "--target=-1", "--checkpoint", checkpoint]
    command += ["-Q3", "--learner=pocket", "--max-updates=1500", "-o", model]
    # A run that stalls at its last step, so that the signal cannot come too late.
    code = "import sys, time, nltfast._cli as c; c.learning.Model.save = lambda *_: time.sleep(60)"
    stalling = [sys.executable, "-c", f"{code}; sys.exit(c.main())", *command]
    with subprocess.Popen([*stalling, "--checkpoint-every=0"], stderr=subprocess.PIPE) as child:
        while child.poll() is None and not (
            checkpoint.exists() and checkpoint.stat().st_size > 9e3
        ):
            time.sleep(0.002)
        child.send_signal(stop)
        assert b"Traceback" not in child.stderr.read()
    assert child.returncode == (-stop if stop == signal.SIGKILL else 130)
    assert checkpoint.exists() and not model.exists()
    assert main(list(map(str, command))) == 0
    assert bits(nlt.load(model)) == bits(unbroken)
    assert not list(checkpoint.parent.iterdir())


@pytest.mark.parametrize(
    ("function", "first", "second", "named"),
    [
        (nlt.fit_linreg, {"Q": 2}, {"Q": 3}, "Q"),
        (nlt.fit_linreg, {}, {"alpha": 1}, "alpha"),
        (nlt.fit_linreg, {"alpha": 1}, {"alpha": 1, "standardize": False}, "standardize"),
        (nlt.fit_logreg, {}, {"tol": 1e-3}, "tol"),
        (nlt.fit_pocket, {}, {"seed": 1}, "seed"),
        (nlt.fit_pocket, {}, {"max_updates": 5}, "max_updates"),
        (nlt.sweep_Q, {}, {"cv": 3}, "cv"),
        (nlt.sweep_Q, {}, {"Qs": 2}, "Qs"),
        (nlt.sweep_Q, {}, {"validation": ([[0, 1]], [1])}, "validation"),
        (nlt.sweep_Q, {}, {"learner": "logreg"}, "learner"),
    ],
)
def test_other_options_are_refused_by_name(
    function, first, second, named, path, checkpoint, blocks
):
    source = nlt.scan(path, target=-1)
    interrupt(blocks, lambda: function(source, checkpoint=checkpoint, **first))
    saved = checkpoint.read_bytes()
    with pytest.raises(ValueError, match=rf"other options\. Changed: .*\b{named}\b"):
        function(source, checkpoint=checkpoint, **second)
    assert checkpoint.read_bytes() == saved


def test_other_files_or_columns_are_refused_by_name(table, path, checkpoint, blocks):
    def call(data=path, target=-1, **how):
        return nlt.fit_linreg(nlt.scan(data, target=target, **how), checkpoint=checkpoint)

    interrupt(blocks, call)
    with pytest.raises(ValueError, match=r"Changed: features, target\."):
        call(target=0)
    with pytest.raises(ValueError, match=r"Changed: missing\."):
        call(missing="drop")
    np.save(path.with_name("more.npy"), table)
    with pytest.raises(ValueError, match=r"Changed: file \S*more\.npy, list of files\."):
        call(path.parent / "*.npy")
    table[1500, 0] += 1
    np.save(path, table)
    with pytest.raises(ValueError, match=r"Changed: file \S*rows\.npy\."):
        call()


@pytest.mark.parametrize(("column", "named"), [(0, "X"), (2, "y")])
def test_one_changed_cell_of_an_array_is_refused(column, named, table, checkpoint, blocks):
    def call():
        return nlt.fit_linreg(table[:, :2], table[:, 2], checkpoint=checkpoint)

    interrupt(blocks, call)
    table[1500, column] += 1
    with pytest.raises(ValueError, match=rf"other data\. Changed: {named}\."):
        call()


def test_a_file_that_is_no_checkpoint_is_left_alone(path, checkpoint, blocks):
    source = nlt.scan(path, target=-1)
    interrupt(blocks, lambda: nlt.fit_linreg(source, checkpoint=checkpoint))
    checkpoint.write_bytes(checkpoint.read_bytes()[:-40])
    nlt.fit_linreg(source).save(model := path.with_name("model.npz"))
    for other in (checkpoint, path, model):
        content = other.read_bytes()
        with pytest.raises(ValueError, match=r"not an? (nltfast )?checkpoint"):
            nlt.fit_linreg(source, checkpoint=other)
        assert other.read_bytes() == content


def test_bad_input_leaves_nothing_in_the_way_of_the_corrected_call(table, checkpoint, blocks):
    table[-1, 0] = np.nan
    with pytest.raises(ValueError, match="row 2999"):
        nlt.fit_logreg(table[:, :2], table[:, 2], checkpoint=checkpoint)
    assert not list(checkpoint.parent.iterdir())


@pytest.mark.parametrize("kind", ["npy", "csv", "parquet", "memmap"])
@pytest.mark.parametrize("change", ["cut", "rewritten"])
@pytest.mark.parametrize("moment", [2, 30])
def test_a_file_that_changes_during_a_run_is_an_error(kind, change, moment, table, path, blocks):
    if kind in ("csv", "parquet"):
        path = path.with_suffix(f".{kind}")
        frame = pytest.importorskip("pandas").DataFrame(table, columns=["a", "b", "y"])
        getattr(frame, f"to_{kind}")(path)
    os.utime(path, (0, 0))

    def rewrite():
        with path.open("r+b") as file:
            file.write(path.read_bytes())

    source = nlt.scan(np.load(path, mmap_mode="r") if kind == "memmap" else path, target=-1)
    cut = lambda: os.truncate(path, path.stat().st_size - 1)  # noqa: E731
    blocks.restart({moment: cut if change == "cut" else rewrite})
    with pytest.raises(ValueError, match=rf"{path.name} was changed"):
        nlt.fit_logreg(source, Q=2, threads=1)


@contextlib.contextmanager
def disk_full_after(monkeypatch, writes):
    calls = itertools.count()

    def fsync(_):
        if next(calls) >= writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        yield


def test_a_full_disk_keeps_the_last_checkpoint(path, checkpoint, blocks, monkeypatch):
    source = nlt.scan(path, target=-1)
    unbroken, total = bits(CALLS["logreg"](source, threads=1)), blocks.count
    with disk_full_after(monkeypatch, 30), pytest.raises(OSError, match=r"fit\.ckpt.*No space"):
        CALLS["logreg"](source, checkpoint=checkpoint, checkpoint_every=0)
    assert list(checkpoint.parent.iterdir()) == [checkpoint]
    blocks.restart()
    assert bits(CALLS["logreg"](source, checkpoint=checkpoint, threads=1)) == unbroken
    assert blocks.count <= total - 25


def test_a_full_disk_keeps_the_last_model(table, tmp_path, monkeypatch):
    saved = tmp_path / "model.npz"
    nlt.fit_linreg(table[:, :2], table[:, 2], 1).save(saved)
    with disk_full_after(monkeypatch, 0), pytest.raises(OSError, match="unchanged"):
        nlt.fit_linreg(table[:, :2], table[:, 2], 2).save(saved)
    assert nlt.load(saved).Q == 1
    assert list(tmp_path.iterdir()) == [saved]
