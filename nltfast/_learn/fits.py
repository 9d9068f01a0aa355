"""The public fits. Each hands all its arguments to the driver, by name."""

from typing import Any

from nltfast._learn.driver import fit
from nltfast._model.model import Model
from nltfast._passes.runner import CHECKPOINT_SECONDS
from nltfast._solvers.solver import MAX_ITER, TOL
from nltfast._support.atomic import PathLike


def fit_linreg(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    alpha: float = 0.0,
    l1: float = 0.0,
    penalize_intercept: bool = False,
    standardize: bool = True,
    bounds: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    repeats: bool = False,
    terms: Any = None,
    maps: Any = None,
    missing: str = "error",
    sigma: Any = None,
    cov: str = "classical",
    classify: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Model:
    """Fit a polynomial of degree Q by least squares, with or without a penalty.

    It minimises Σ weight·(w·Φ_Q(x) - y)² + alpha·‖w‖² + l1·‖w‖₁, where Φ_Q(x) lists all products of
    the inputs up to degree Q. Without a penalty, a term that the data cannot tell from earlier ones
    gets the weight 0, and is named in ``report.dropped``.

    Parameters
    ----------
    X : array, frame, sparse matrix, Dask collection, Source or Summary, of shape (N, d)
        One-dimensional X is one feature. A Source or a Summary carries its own y and weights.
    y : array of shape (N,) or (N, k)
        The target, or k of them.
    Q : int
        The degree.
    alpha : float
        The ridge penalty. scikit-learn's ``Ridge(a)`` is ``alpha=a, standardize=False``. With a
        penalty, a fit of very many terms needs no D × D matrix.
    l1 : float
        The lasso's penalty, which sets many weights to exactly 0. Those are the weights of
        standardized inputs, so `Model.w` may have fewer zeros unless `standardize` is False.
        scikit-learn's ``Lasso(a)`` is ``l1=2 * N * a, standardize=False``.
    penalize_intercept : bool
        Whether the penalties cover the constant term.
    standardize : bool
        Whether the penalties are measured on inputs of mean 0 and variance 1, or on raw ones.
        It has no effect on accuracy.
    bounds : dict of (low, high) by term name, optional
        Limits on the weights of `Model.w`, such as ``{"area": (0, None), "1": (0, 0)}``. None is
        no limit, and equal ends fix a weight. A weight that ends at its bound has no test.
    offset : array of shape (N,), optional
        A known part of each row's score, which is added to w·Φ(x). A prediction has an offset of 0
        unless it is given one too.
    exposure : array of shape (N,), optional
        For the losses of `fit_glm` that have a log link, and refused by others.
    sample_weight : array of shape (N,), optional
        A row of weight 2 pulls on the fit as two rows do, and one of weight 0 is dropped. For the
        standard errors the weights are relative: scaling them all changes nothing.
    repeats : bool
        Count each weight as so many observations of its row, in the standard errors too.
    terms : array of shape (D, d), optional
        A table of exponents with a column for each of X's, which replaces Q. See `exponents`.
    maps : map, dict of maps by column name or number, or function, optional
        How columns become the polynomial's inputs; the model keeps it. A map is "log", "rank",
        "clip", ("cycle", period), "category" or None, and a single one is for all numeric
        columns. Text and categorical columns are categories, and dates count in seconds, unless
        they are named. ("category", level) makes that level the baseline. A function
        takes an (n, d) array of rows and returns their inputs.
    missing : {"error", "drop", "indicate"}
        "drop" leaves out rows that have a gap, and predicts NaN for them. "indicate" fills a gap
        in X with its column's mean, and adds an input that is 1 there. In a category, it makes the
        gap one more level.
    sigma : float or array of shape (N,), optional
        The known standard deviation of each y. Rows then weigh 1/σ² and count once each, and the
        standard errors follow from σ and not from the residuals. For a Source, "weight" says that
        its column of weights holds σ.
    cov : {"classical", "HC1", "HC3"}
        The last two give standard errors that hold where the noise differs among rows, for one
        more pass. "HC3" is the safer with few rows.
    classify : bool
        Take y as labels, fit ±1, and predict labels by the sign. Each of three or more classes is
        fitted against the rest, and the highest score wins.
    threads : int, optional
        By default, the cores that this process may use. The result is the same for any number.
    progress : bool, optional
        By default, a bar appears on a terminal or in a notebook once the work is slow.
    checkpoint : path, optional
        A file from which the same call resumes after it was killed. It is removed at the end.
    checkpoint_every : float
        The seconds between two writes of the checkpoint.

    Returns
    -------
    Model

    Warns
    -----
    AccuracyWarning
        Where the fitted values have under ten correct digits, or the rows are too few.

    Examples
    --------
    >>> x = np.arange(2000, 2021)
    >>> nlt.fit_linreg(x, (x - 2010) ** 2, 2).w.tolist()
    [4040100.0, -4020.0, 1.0]
    """
    return fit("linreg", **locals())


def fit_logreg(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    alpha: float = 0.0,
    l1: float = 0.0,
    penalize_intercept: bool = False,
    standardize: bool = True,
    bounds: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    repeats: bool = False,
    class_weight: Any = None,
    terms: Any = None,
    maps: Any = None,
    missing: str = "error",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Model:
    """Fit the probabilities of two or more classes, by logistic regression of degree Q.

    For two classes it minimises Σ weight·ln(1 + exp(-y·w·Φ_Q(x))) + alpha·‖w‖² + l1·‖w‖₁, with y as
    ±1. Three or more have a polynomial each, and their probabilities are the softmax of those. With
    ``standardize=False`` this is scikit-learn's ``LogisticRegression(C=1 / (2 * alpha))``.

    Parameters
    ----------
    X, Q, alpha, l1, penalize_intercept, standardize, sample_weight, terms, maps, missing
        As in `fit_linreg`.
    bounds, offset, exposure
        Likewise, for two classes. The offset is added to the log odds.
    repeats : bool
        It changes nothing here, since the weights of a logistic fit always count trials.
    y : array of shape (N,)
        Labels of 2 to 256 classes. Of two, the larger is the positive class.
    class_weight : "balanced" or dict, optional
        Multiplies each row's weight by that of its class. A class that a dict leaves out has 1.
        "balanced" gives each class an equal share of the total weight. The model's `E_in` and
        `error` are weighted too.
    tol : float
        The fit ends when a Newton step would lower the objective by less than this share of it. A
        fit of very many terms ends when the gradient has fallen to this share of its first size,
        or further if there are fewer rows than terms.
    max_iter : int
        The most Newton steps. Each takes one or more passes over the data.
    threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.

    Returns
    -------
    Model

    Warns
    -----
    ConvergenceWarning
        If the classes are separable at alpha=0, or the steps ran out.

    Examples
    --------
    >>> model = nlt.fit_logreg([0, 0, 0, 0, 1, 1], ["no", "no", "no", "yes", "no", "yes"])
    >>> model.predict_proba([0]).round(6)
    array([[0.75, 0.25]])
    """
    return fit("logreg", **locals())


def fit_pocket(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    max_updates: int = 1000,
    init: Any = "linreg",
    order: str = "random",
    standardize: bool = True,
    terms: Any = None,
    maps: Any = None,
    missing: str = "error",
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Model:
    """Fit a classifier of degree Q with few mistakes, by the pocket algorithm.

    The perceptron updates its weights on one misclassified row at a time. After each update, the
    mistakes of sign(w·Φ_Q(x)) are counted on all rows, and the weights with the fewest so far are
    kept "in the pocket". A tie keeps the earlier ones. The search stops at zero mistakes.

    Parameters
    ----------
    X, Q, terms, maps, missing
        As in `fit_linreg`.
    y : array of shape (N,)
        Labels. Of two, the larger is the positive class, and sign(0) the negative one.
        Each of three or more is fitted against the rest, and the highest score wins.
    max_updates : int
        The most perceptron updates.
    init : "linreg", "zeros", or array of shape (D,) or (D, classes)
        Where to start: at the least-squares fit, at 0, or at your weights for raw inputs.
    order : {"random", "cyclic"}
        Update on a uniformly random mistake, or on the next one in row order.
    standardize : bool
        Whether steps are taken on inputs of mean 0 and variance 1, or on raw ones.
    seed : int
        Fixes the random order.
    threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.

    Returns
    -------
    Model
        Its ``report.history`` holds the pocket's E_in at the start and after each update. For
        three or more classes, that is the mean of their errors against the rest.

    Examples
    --------
    >>> nlt.fit_pocket([-2, -1, 0, 1, 2], [1, 0, 0, 0, 1], 2).predict([-3, 0.5])
    array([1, 0])
    """
    return fit("pocket", **locals())


def fit_sparse(
    X: Any,
    y: Any = None,
    Q: int | None = None,
    *,
    loss: str = "squared",
    quantile: float = 0.5,
    power: float = 1.5,
    theta: float | None = None,
    basis: str = "auto",
    maps: Any = "auto",
    missing: str = "indicate",
    max_terms: int | None = None,
    max_inputs: int | None = None,
    monotone: Any = None,
    powers: Any = None,
    cv: Any = 5,
    groups: Any = None,
    seed: int = 0,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    class_weight: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
) -> Model:
    """Fit a sum of short products, which are chosen by their error on held-out rows.

    Terms are chosen on up to 100,000 rows from the whole source, and their weights are from all.

    Parameters
    ----------
    X, y
        As in `fit_linreg`. Each of several targets gets its own terms: `terms` is their union,
        and `w` is 0 where a target has no use for one.
    Q : int, optional
        The highest total degree of a term. A ramp or a level has the degree 1.
    loss : str
        As in `fit_logreg` and `fit_glm`. Each of three or more classes gets its own terms, and
        their probabilities are the softmax of the scores.
    quantile, power, theta, offset, exposure
        As in `fit_glm`.
    basis : {"auto", "ramps", "orthonormal", "raw"}
        What a term multiplies. "ramps" are local: ``ramp(x, a, b)`` is clip((x - a) / (b - a),
        0, 1), and a category has its levels. "orthonormal" are each input's own polynomials, which
        suit a smooth function. "auto" tries both, and held-out error chooses. Beyond an input's
        range these go on straight where it has a plain trend, and are otherwise flat. To find an
        equation, "raw" takes the fewest plain monomials that the data supports.
    maps, missing
        As in `fit_linreg`, with one more map: "auto", which columns get unless they are named.
        A date then also gives its hour, weekday and month, and "orthonormal" may rank a number.
    max_terms : int, optional
        The most terms for one target. By default a model may have thousands, or 64 raw ones.
    max_inputs : int, optional
        The most inputs in one term: 1 gives an additive model, and 2 one of curves and pairs.
        By default 5 for ramps, and otherwise 10.
    monotone : dict, optional
        +1 or -1 by column. The score then never falls, or never rises, along that column, at any
        values of any columns. For two classes it is the log odds of the second. It takes ramps.
    powers : sequence of float, or a dict of such by column, optional
        For ``basis="raw"``, further exponents that an input may have, such as (-2, -1, 0.5).
    cv : int, splitter, or list of (train, test) rows
        As in `sweep_Q`. The reported error and the intervals come from these splits, so give
        ``TimeSeriesSplit()`` for a forecast. Of a count, many rows use only two to four folds.
    groups : array of shape (N,), optional
        Rows with equal labels stay in one fold.
    seed : int
        Fixes the sample, the folds and the search.
    class_weight : "balanced" or dict, optional
        For the logistic loss, as in `fit_logreg`.
    sample_weight, threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.

    Returns
    -------
    Model
        Its report has each round's `sizes` and, in `history`, its held-out loss. It has no
        standard errors. Its prediction intervals come from held-out residuals.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 20))
    >>> model = nlt.fit_sparse(X, 3 * X[:, 4] * X[:, 7] - X[:, 2] ** 3, basis="raw")
    >>> model.term_names, model.w.round(9)
    (('x4 x7', 'x2^3'), array([ 3., -1.]))
    """
    return fit("sparse", **locals())
