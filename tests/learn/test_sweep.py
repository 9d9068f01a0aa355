import functools
import itertools
import pickle
import warnings

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nltfast as nlt


@pytest.fixture
def surface(random):
    X = random.normal(2, 1, (240, 2))
    return X, X[:, 0] * X[:, 1] + random.normal(size=240)


@pytest.fixture
def circle(random):
    X = random.uniform(-1, 1, (300, 2))
    return X, np.where(((X**2).sum(axis=1) > 0.6) ^ (random.random(300) < 0.1), 1, -1)


def refit(fit, X, y, folds, weight, classify=False):
    """E_val and its standard error, where fit(rows) gives a function."""
    losses = np.empty(len(y))
    for fold in np.unique(folds):
        values, held = fit(folds != fold)(X[folds == fold]), y[folds == fold]
        errors = (values > 0) != (held > 0) if classify else (values - held) ** 2
        losses[folds == fold] = errors.reshape(len(held), -1).mean(axis=1)
    means = [np.average(losses[folds == f], weights=weight[folds == f]) for f in np.unique(folds)]
    return np.average(losses, weights=weight), np.std(means, ddof=1) / np.sqrt(len(means))


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kind", ["plain", "targets", "classify", "flag", "correlated"])
def test_equals_refitting_each_fold(random, surface, kind, standardize):
    (X, y), folds, weight = surface, random.choice([3, 7, 8, 20], 240), random.integers(4, size=240)
    y = {"targets": np.c_[y, y**2], "classify": np.sign(y - 4)}.get(kind, y)
    X = {"flag": np.c_[X, X[:, 0] > 2], "correlated": X[:, :1] + X / 20}.get(kind, X)
    shared = {"standardize": standardize, "penalize_intercept": not standardize}
    options = {"sample_weight": weight, "classify": kind == "classify", **shared}
    sweep = nlt.sweep_Q(X, y, 3, alphas=[0, 0.5], cv=folds, **options)
    assert sweep.table[["Q", "alpha"]].tolist() == [(Q, a) for Q in range(4) for a in (0, 0.5)]
    for row in sweep.table:
        Q, alpha = row["Q"], row["alpha"]

        def fit(rows, Q=Q, alpha=alpha):
            coded = {**shared, "standardize": standardize or not alpha}
            return naive.ridge(X[rows], y[rows], Q, alpha, weight[rows], **coded)

        expected = refit(fit, X, y, folds, weight, kind == "classify")
        assert_allclose([row["E_val"], row["E_val_se"]], expected, rtol=1e-7)
        alone, model = nlt.fit_linreg(X, y, Q, alpha=alpha, **options), sweep.model(Q, alpha)
        assert_allclose(model.decision_function(X), alone.decision_function(X), atol=1e-8)
        assert_allclose(model.stderr, alone.stderr, rtol=1e-5)
        assert row["E_in"] == pytest.approx(np.mean(alone.E_in))
        assert row["D"] == row["d_vc"] == len(alone.w)
        assert row["bound"] == nlt.vc_bound(row["D"], np.count_nonzero(weight))


@pytest.mark.parametrize("classify", [False, True])
def test_leave_one_out_equals_refitting(surface, classify):
    X, y = surface[0][:40], np.sign(surface[1][:40] - 4) if classify else surface[1][:40]
    options = {"alphas": [0, 2], "standardize": False, "classify": classify}
    for row in nlt.sweep_Q(X, y, 2, cv="loo", **options).table:
        ridge = functools.partial(naive.ridge, Q=row["Q"], alpha=row["alpha"], standardize=False)
        fit = lambda rows, ridge=ridge: ridge(X[rows], y[rows])  # noqa: E731
        expected = refit(fit, X, y, np.arange(40), np.ones(40), classify)
        assert_allclose([row["E_val"], row["E_val_se"]], expected, rtol=1e-8)


def test_consecutive_folds(surface):
    folds = np.repeat(np.arange(7), [35, 35, 34, 34, 34, 34, 34])
    tables = [
        nlt.sweep_Q(*surface, 2, **cv).table for cv in ({"cv": 7, "shuffle": False}, {"cv": folds})
    ]
    assert np.array_equal(*tables)


@pytest.mark.parametrize("learner", ["linreg", "logreg", "pocket"])
def test_validation_rows(circle, learner):
    X, y = circle
    sweep = nlt.sweep_Q(X[:200], y[:200], [1, 2], learner=learner, validation=(X[200:], y[200:]))
    expected = [sweep.model(Q).error(X[200:], y[200:]) for Q in (1, 2)]
    assert_allclose(sweep.table["E_val"], expected)
    assert sweep.best_Q == 2 and sweep.best is sweep.model(2)


def test_a_regression_sweep_is_one_pass(random):
    class Counting:
        def __init__(self, values):
            self.values, self.shape, self.dtype, self.read = values, values.shape, values.dtype, 0

        def __getitem__(self, rows):
            self.read += len(self.values[rows])
            return self.values[rows]

    X = Counting(random.normal(size=(50_000, 3)))
    y = X.values[:, 0] ** 2 + random.normal(size=50_000)
    sweep = nlt.sweep_Q(X, y, 5, alphas=[0, 1, 100])
    assert (X.read, sweep.best.report.passes, sweep.best_Q) == (50_000, 1, 2)


def test_folds_depend_on_the_seed_alone(random):
    X, y = random.normal(size=(300_000, 3)), random.normal(size=300_000)
    low, other = (nlt.sweep_Q(X, y, 1, seed=seed).table["E_val_se"] for seed in (0, 1))
    # A higher top degree has shorter blocks.
    assert_allclose(nlt.sweep_Q(X, y, 7).table["E_val_se"][:2], low, rtol=1e-8)
    assert not np.allclose(low, other)


def test_low_degrees_do_not_suffer_from_the_top_one(random):
    X, y = np.exp(random.normal(size=(400, 2))), random.normal(size=400)
    with warnings.catch_warnings(action="ignore", category=nlt.AccuracyWarning):
        high = nlt.sweep_Q(X, y, 14).table
    for field in ("E_in", "E_val"):
        assert_allclose(high[field][:4], nlt.sweep_Q(X, y, 3).table[field], rtol=1e-9)
    exact = [naive.exact_fit(X[:60], y[:60], naive.exponents(2, Q))[1] for Q in (3, 5)]
    few = nlt.sweep_Q(X[:60], y[:60], [3, 5, 7]).table["E_in"]
    assert_allclose(few[:2], np.mean((y[:60] - exact) ** 2, axis=1), rtol=1e-9)


def test_rules(surface):
    lowest, simplest = (
        nlt.sweep_Q(*surface, 4, alphas=[0, 1, 9], rule=r) for r in ("min", "one_se")
    )
    table = lowest.table
    winner = table[table["E_val"].argmin()]
    assert (lowest.best_Q, lowest.best_alpha) == (winner["Q"], winner["alpha"])
    near = table[table["E_val"] <= winner["E_val"] + winner["E_val_se"]]
    assert (simplest.best_Q, -simplest.best_alpha) == min(
        zip(near["Q"], -near["alpha"], strict=True)
    )


@pytest.mark.parametrize("rule", ["min", "one_se"])
def test_rounding_does_not_choose_among_exact_fits(random, rule):
    x = random.uniform(0, 5, 300)
    sweep = nlt.sweep_Q(x, 3 + x**2, 9, rule=rule)
    assert sweep.best_Q == 2 and (sweep.table["E_in"][2:] < 1e-28).all()


def test_the_table_holds_what_each_model_measured(random):
    """Exact fits leave only rounding, which does not fall with the degree."""
    x = random.uniform(0, 5, 300)
    sweep = nlt.sweep_Q(x, 3 + x**2, 9)
    assert sweep.table["E_in"].tolist() == [sweep.model(Q).report.loss for Q in range(10)]
    assert (np.diff(sweep.table["E_in"][2:]) > 0).any()


def test_patience_leaves_higher_degrees_alone(random):
    X = random.normal(size=(3000, 6))
    sweep = nlt.sweep_Q(X, X[:, 0] ** 2 + random.normal(size=3000), 500, patience=2)
    assert sweep.table["Q"].tolist() == [0, 1, 2, 3, 4] and sweep.best_Q == 2


@pytest.mark.parametrize("learner", ["linreg", "logreg", "pocket"])
@pytest.mark.parametrize(("scale", "Q", "cause"), [(1, 900, "bytes"), (1e120, 3, "overflow")])
def test_an_impossible_degree_is_passed_over(circle, learner, scale, Q, cause):
    sweep = nlt.sweep_Q(circle[0] * scale, circle[1], [1, 2, Q], learner=learner)
    assert np.isnan(sweep.table["E_val"]).tolist() == [False, False, True] and sweep.best_Q == 2
    assert "passed over" in str(sweep) and cause in str(sweep)
    with pytest.raises(ValueError, match=cause):
        sweep.model(Q)


def test_a_saturated_fit_is_passed_over(random):
    sweep = nlt.sweep_Q(np.arange(6), random.normal(size=6), 7, cv="loo")
    assert np.isnan(sweep.table["E_val"]).tolist() == [False] * 5 + [True] * 3


def test_logistic_sweep_equals_refitting(random, circle):
    (X, y), folds = circle, random.integers(3, size=300)
    sweep = nlt.sweep_Q(X, y, [1, 2], learner="logreg", alphas=[0.3], cv=folds, standardize=False)
    for row in sweep.table:

        def fit(rows, Q=row["Q"]):
            w = naive.logistic(naive.phi(X[rows], Q), y[rows], 0.3)[0]
            return lambda new: naive.phi(new, Q) @ w

        assert_allclose(
            [row["E_val"], row["E_val_se"]], refit(fit, X, y, folds, np.ones(300), True)
        )


@pytest.mark.parametrize("learner", ["pocket", "logreg"])
def test_the_loss_never_rises(circle, learner):
    options = {"max_updates": 30, "init": "zeros"} if learner == "pocket" else {}
    X, y = circle[0][:70], circle[1][:70]
    with warnings.catch_warnings(action="ignore"):
        sweep = nlt.sweep_Q(X, y, 9, learner=learner, cv=2, **options)
        models = [sweep.model(Q) for Q in range(10)]
    margins = np.array([y * model.decision_function(X) for model in models])
    wrong = (margins * y > 0) != (y > 0)
    measured = (np.logaddexp(0, -margins) if learner == "logreg" else wrong).mean(axis=1)
    assert_allclose([model.report.loss for model in models], measured, rtol=1e-6)
    assert (measured[1:] <= measured[:-1] * (1 + 1e-6)).all()
    assert sweep.table["E_in"].tolist() == [model.error(X, y) for model in models]
    assert [model.Q for model in models] == list(range(10))


def test_chosen_terms(surface):
    terms = [[1, 1], [0, 1], [3, 0]]
    sweep = nlt.sweep_Q(*surface, 3, terms=terms)
    assert sweep.table["D"].tolist() == [0, 1, 2, 3] and sweep.best.terms.tolist() == terms[:2]
    assert_allclose(sweep.model(3).w, nlt.fit_linreg(*surface, terms=terms).w)


def test_printing_and_pickling(surface):
    sweep = pickle.loads(pickle.dumps(nlt.sweep_Q(*surface, 3)))
    lines = str(sweep).splitlines()
    assert (*lines[0].split(), "bound") == sweep.table.dtype.names
    assert lines[3].endswith("<- best") and "bound" not in str(sweep)
    assert sweep._repr_html_().count("<tr>") == 5 and "&lt;- best" in sweep._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Qs": []}, "empty"),
        ({"Qs": [1.5]}, "whole number"),
        ({"Qs": [900]}, "No degree.*bytes"),
        ({"cv": 1}, "cv must be"),
        ({"cv": 500}, "too few"),
        ({"cv": [0, 1, 2]}, "3 entries.*300"),
        ({"cv": np.zeros(300)}, "1 fold"),
        ({"alphas": [-1]}, "alphas"),
        ({"learner": "svm"}, "learner must be"),
        ({"learner": "pocket", "alphas": [1]}, "no alphas"),
        ({"validation": np.ones((4, 2))}, "pair"),
        ({"validation": ([1, 2], [1, 2])}, "1 column"),
    ],
)
def test_bad_options(circle, options, message):
    with pytest.raises(ValueError, match=message):
        nlt.sweep_Q(*circle, **options)


def test_an_unknown_option_is_named(circle):
    with pytest.raises(TypeError, match=r"'alpha'.*alphas"):
        nlt.sweep_Q(*circle, alpha=1)


def test_a_separating_degree_beats_one_that_nearly_does(random):
    x = np.r_[random.uniform(-3, -1, 150), random.uniform(1, 3, 150), -9, -9.1, -9.2, -9.3]
    with pytest.warns(nlt.ConvergenceWarning, match="separable"):
        sweep = nlt.sweep_Q(x, (x > 0) | (x < -8), [1, 2], learner="logreg", cv=4)
    assert (sweep.best_Q, sweep.best.E_in) == (2, 0)
    assert sweep.best.report.loss <= sweep.model(1).report.loss


def test_one_odd_row_does_not_silently_end_leave_one_out(surface):
    X = np.c_[surface[0], np.arange(240) == 3]
    with pytest.warns(nlt.AccuracyWarning, match="No degree above Q=0"):
        nlt.sweep_Q(X, surface[1], 2, cv="loo")


def test_patience_skips_degrees_without_a_term(surface):
    X = surface[0]
    assert nlt.sweep_Q(X, X[:, 0] ** 4, 5, terms=[[0, 0], [4, 0]], patience=2).best_Q == 4


@pytest.mark.parametrize("scale", [1e-170, 1e-100, 1e80])
def test_targets_whose_errors_leave_float64_are_refused(surface, scale):
    with pytest.raises(ValueError, match="Rescale it"):
        nlt.sweep_Q(surface[0], surface[1] * scale)


@pytest.mark.parametrize(
    "options", [{"learner": "logreg"}, {"learner": "logreg", "patience": 2}, {"classify": True}]
)
def test_the_loss_chooses_where_a_class_is_rare(options):
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 2))
    y = random.random(5000) < 1 / (1 + np.exp(4.5 - 0.4 * (X**2).sum(axis=1)))
    sweep = nlt.sweep_Q(X, y, 3, **options)
    assert sweep.best_Q == 2 and "the loss chooses" in str(sweep)
    assert sweep.table["E_val"][0] == pytest.approx(y.mean())


@pytest.mark.parametrize("axial", [2**0.5, 1.0, 1.7])
def test_a_designed_experiment_with_few_distinct_rows(axial):
    corners, star = [[-1, -1], [-1, 1], [1, -1], [1, 1]], np.vstack([np.eye(2), -np.eye(2)])
    a, b = (X := np.vstack([corners, np.zeros((5, 2)), axial * star])).T
    y = 80 + a + b / 2 - 1.4 * a**2 - b**2 + a * b / 4 + 0.1 * (-1) ** np.arange(13)
    sweeps = [nlt.sweep_Q(X, y, seed=seed) for seed in range(40)]
    assert {sweep.best_Q for sweep in sweeps} == {2}
    assert np.isnan(sweeps[0].table["E_val"][3:]).all() and "distinct rows" in str(sweeps[0])


@pytest.mark.parametrize("learner", ["linreg", "logreg"])
def test_flags_have_few_distinct_rows_and_still_interact(random, learner):
    X = random.integers(2, size=(600, 2))
    y = (X[:, 0] ^ X[:, 1]) ^ (random.random(600) < 0.1)
    sweep = nlt.sweep_Q(X, y, 3, learner=learner)
    assert sweep.best_Q == 2 and np.isnan(sweep.table["E_val"]).tolist() == [0, 0, 0, 1]


def test_a_fold_that_loses_rank_does_not_decide():
    """A Box-Behnken design has enough distinct rows in each fold, but not always the right ones."""
    edges = [row for row in itertools.product([-1, 0, 1], repeat=3) if np.abs(row).sum() == 2]
    a, _, c = (X := np.array(edges + [(0, 0, 0)] * 3)).T
    y = 80 + a + c / 2 - 1.4 * a**2 - c**2 + a * c / 4 + 0.05 * (-1) ** np.arange(15)
    sweeps = [nlt.sweep_Q(X, y, 3, seed=seed) for seed in range(20)]
    assert {sweep.best_Q for sweep in sweeps} == {2} and "fold(s) could not" in str(sweeps[0])
