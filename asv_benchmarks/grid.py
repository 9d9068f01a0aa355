"""A search for cliffs: steps along one axis at a time, from a modest fit. It needs Unix's timers.

Times are CPU seconds on one thread. Each call is also timed for how long Ctrl-C could go unheard.
"""

import contextlib
import signal
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import nltfast as nlt

# A call is stopped after this many seconds, and its axis ends there.
LIMIT = 4.0
# A step is a cliff if it costs this many times the last, and more than these seconds.
STEEP, NOTICED = 10, 0.05
_TICK = 0.02
_MOST_ROWS_SCORED = 2000


class Table(NamedTuple):
    rows: int = 3000
    numbers: int = 4
    categories: int = 0
    levels: int = 5
    gaps: int = 0
    """How many columns have some."""
    classes: int = 2
    targets: int = 1
    noise: float = 0.5
    tails: float = 0.0
    """The deviation of a logarithm, for log-normal inputs."""
    apart: float = 1.0
    """How far the second number is from a copy of the first."""

    def draw(self, loss):
        random, rows = np.random.default_rng(0), self.rows
        numbers = random.normal(size=(self.numbers, rows))
        score = 0.5 * numbers[0] * np.tanh(numbers[-1]) + np.sin(numbers[0])
        numbers[1:2] = (1 - self.apart) * numbers[0] + self.apart * numbers[1:2]
        numbers = np.exp(self.tails * numbers) if self.tails else numbers
        numbers[: self.gaps][random.random((self.gaps, rows)) < 0.1] = np.nan
        X = {f"x{j}": column for j, column in enumerate(numbers)}
        for j in range(self.categories):
            codes = random.integers(self.levels, size=rows)
            X[f"c{j}"] = np.char.add("L", codes.astype(str))
            score += random.normal(0, 0.3, self.levels)[codes]
        y = score[:, None] + random.normal(0, self.noise, (rows, self.targets))
        y = y[:, 0] if self.targets == 1 else y
        if loss == "logistic":
            y = y.argsort().argsort() * self.classes // rows
        elif loss == "binomial":
            y = random.binomial(5, 1 / (1 + np.exp(-y))) / 5
        elif loss == "gamma":
            y = np.exp(y)
        elif loss in ("poisson", "tweedie", "negative_binomial"):
            y = random.poisson(np.exp(y))
        return X, y


def _groups(X, y, size=50, **options):
    return nlt.fit_groups(X, y, np.arange(len(y)) // size, **options)


def _sweep(X, y, Q, alpha=0.0, l1=0.0, **options):
    return nlt.sweep_Q(X, y, Q, alphas=[alpha], l1s=[l1], **options)


# Each with its loss and its options.
FITS = {
    "fit_linreg": (nlt.fit_linreg, "squared", {"Q": 2}),
    "fit_logreg": (nlt.fit_logreg, "logistic", {"Q": 2}),
    "fit_glm": (nlt.fit_glm, "poisson", {"Q": 2, "loss": "poisson"}),
    "sweep_Q": (_sweep, "squared", {"Q": 2}),
    "logistic_sweep": (partial(_sweep, learner="logreg"), "logistic", {"Q": 2}),
    "fit_groups": (_groups, "squared", {"Q": 2}),
    "fit_sparse": (nlt.fit_sparse, "squared", {}),
}


def _along(name, *values, **fixed):
    return {value: {**fixed, name: value} for value in values}


def _first_terms(count):
    return nlt.exponents(8, 4)[:count].tolist()


LOSSES = ["squared", "huber", "quantile", "logistic", "binomial"]
LOSSES += ["poisson", "gamma", "tweedie", "negative_binomial"]
COUNTS = 1, 3, 9, 27, 81
# For each axis its steps, as changes to the table and the options. A function takes the rows.
AXES = {
    "rows": _along("rows", 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000),
    "rows, at D = 496": _along("rows", 100, 300, 600, 1500, 4000, numbers=30),
    "rows, with alpha": _along("rows", 100, 300, 1000, 3000, numbers=50, alpha=1),
    "numbers": _along("numbers", 1, 2, 4, 8, 16, 24, 36),
    "numbers, at Q = 1": _along("numbers", 10, 30, 100, 300, 900, Q=1),
    "numbers, with alpha": _along("numbers", 8, 16, 32, 48, 64, 128, alpha=1),
    "numbers, with l1": _along("numbers", 4, 8, 16, 32, 64, l1=10),
    "Q": _along("Q", 1, 2, 3, 4, 6, 8),
    "Q, of one number": _along("Q", 3, 6, 12, 24, 48, numbers=1),
    "levels": _along("levels", 2, 6, 20, 60, 200, categories=1),
    "levels, at Q = 1": _along("levels", 30, 100, 300, 1000, categories=1, Q=1),
    "levels, with alpha": _along("levels", 3, 10, 30, 100, categories=2, alpha=1),
    "categories": _along("categories", 0, 1, 2, 4, 8),
    "classes": _along("classes", 2, 3, 6, 12, 24, 48),
    "targets": _along("targets", *COUNTS),
    "gaps": _along("gaps", 0, 1, 2, 4, 8, numbers=8, missing="indicate"),
    "noise": _along("noise", 0.5, 0.1, 1e-2, 1e-4, 0),
    "tails": _along("tails", 0, 0.5, 1, 2, 4, Q=4),
    "a near copy": _along("apart", 1, 1e-2, 1e-4, 1e-7, 1e-10, 0),
    "alpha": _along("alpha", 0, 1e-6, 1e-3, 1, 1e3, numbers=12),
    "l1": _along("l1", 0, 1e-3, 0.1, 10, 1e3, numbers=12),
    "bounds": {
        count: {"numbers": 12, "bounds": {f"x{j}": (0.1, None) for j in range(count)}}
        for count in (0, 1, 4, 12)
    },
    "terms": {count: {"numbers": 8, "Q": 1, "terms": _first_terms(count)} for count in COUNTS[1:]},
    "maps": _along("maps", None, "clip", "rank", "auto"),
    "loss": _along("loss", *LOSSES),
    "roles": {
        "none": {},
        "weights": {"sample_weight": lambda rows: 1.0 + np.arange(rows) % 3},
        "uneven weights": {"sample_weight": lambda rows: 10.0 ** -(np.arange(rows) % 12)},
        "offsets": {"offset": lambda rows: np.arange(rows) % 3 / 10},
    },
}


class _OutOfTime(BaseException):
    pass


class Timing(NamedTuple):
    seconds: float
    deaf: float
    """The longest time in which no signal handler ran."""

    def __str__(self):
        stopped = ">" if self.seconds >= LIMIT else ""
        deaf = f" (deaf for {self.deaf:.1f} s)" if self.deaf > 1 else ""
        return f"{stopped}{1e3 * self.seconds:,.0f}{deaf}"


def timed(call):
    """The result, which is None after the limit, and the Timing."""
    heard, result = [time.process_time()], None

    def hear(*_):
        heard.append(time.process_time())
        if heard[-2] <= heard[0] + LIMIT < heard[-1]:
            raise _OutOfTime

    before = signal.signal(signal.SIGALRM, hear)
    signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
    try:
        with contextlib.suppress(_OutOfTime):
            result = call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    heard.append(time.process_time())
    return result, Timing(heard[-1] - heard[0], np.diff(heard).max())


def call_of(fit, step):
    """The fit at one step, and its X."""
    function, loss, options = FITS[fit]
    table = Table(**{name: step[name] for name in Table._fields if name in step})
    options = options | {name: step[name] for name in step if name not in Table._fields}
    options = {name: each(table.rows) if callable(each) else each for name, each in options.items()}
    if fit == "fit_sparse" and "classes" in step:
        options["loss"] = "logistic"
    loss = options.get("loss", loss)
    if "classes" in step and loss != "logistic":
        raise ValueError("Only labels have classes.")
    X, y = table.draw(loss)
    return partial(function, X, y, threads=1, progress=False, **options), X


def _uses(model, X, folder):
    X = {name: column[:_MOST_ROWS_SCORED] for name, column in X.items()}
    return {
        "predict": partial(model.predict, X, threads=1),
        "predict_interval": partial(model.predict_interval, X, threads=1),
        "describe": lambda: str(model.describe()),
        "explain": partial(model.explain, X, threads=1),
        "save": partial(model.save, Path(folder) / "model"),
        "export": partial(model.export, "sql"),
    }


def _timings(fit, step):
    """Of the fit and of its model's methods, less those that refuse this step."""
    timings = {}
    with contextlib.suppress(TypeError, ValueError), tempfile.TemporaryDirectory() as folder:
        call, X = call_of(fit, step)
        model, timings[fit] = timed(call)
        for name, use in _uses(model, X, folder).items() if isinstance(model, nlt.Model) else ():
            with contextlib.suppress(ValueError):
                timings[name] = timed(use)[1]
    return timings


def _cliffs(timings):
    """The steps that are far slower than one beside them, or that keep Ctrl-C waiting."""
    seconds = [timing.seconds for timing in timings.values()]
    return {
        step
        for k, (step, timing) in enumerate(timings.items())
        if timing.seconds > max(NOTICED, STEEP * min(seconds[max(k - 1, 0) : k + 2]))
        or timing.seconds >= LIMIT
        or timing.deaf > 1
    }


@threadpool_limits.wrap(1)
def walk(fit, axis):
    """For the fit, and each method that has a cliff, the milliseconds by step. Cliffs are bold."""
    by_step = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, step in AXES[axis].items():
            by_step[name] = timings = _timings(fit, step)
            if timings and max(timings.values()).seconds > LIMIT and axis != "loss":
                break
        for name in _steps_to_repeat(by_step):  # They may have loaded or compiled a kernel.
            by_step[name] = _timings(fit, AXES[axis][name])
    return {
        call: ", ".join(
            f"{step}: **{timing}**" if step in _cliffs(timings) else f"{step}: {timing}"
            for step, timing in timings.items()
        )
        for call, timings in _by_call(by_step).items()
        if call == fit or _cliffs(timings)
    }


def _by_call(by_step):
    by_call = {}
    for step, timings in by_step.items():
        for call, timing in timings.items():
            by_call.setdefault(call, {})[step] = timing
    return by_call


def _steps_to_repeat(by_step):
    return set().union(*map(_cliffs, _by_call(by_step).values()))
