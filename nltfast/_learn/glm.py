"""The public fit for losses other than squares and classes."""

from typing import Any

from nltfast._learn.driver import fit
from nltfast._model.model import Model
from nltfast._passes.runner import CHECKPOINT_SECONDS
from nltfast._solvers.solver import MAX_ITER, TOL
from nltfast._support.atomic import PathLike


def fit_glm(
    X: Any,
    y: Any = None,
    Q: int = 1,
    *,
    loss: str,
    quantile: float = 0.5,
    threshold: float | None = None,
    power: float = 1.5,
    theta: float | None = None,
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
    """Fit a polynomial of degree Q to counts, amounts, data with outliers, or a quantile.

    It minimises Σ weight·loss + alpha·‖w‖² + l1·‖w‖₁, for the loss that you name.

    Parameters
    ----------
    X, Q, alpha, l1, penalize_intercept, standardize, sample_weight, repeats, terms, maps, missing
        As in `fit_linreg`. For the logistic and binomial losses, the weights count trials.
    bounds, offset
        Likewise.
    exposure : array of shape (N,), optional
        Each row's time, area or the like, which multiplies μ. A prediction is for an exposure of 1
        unless it is given one too.
    y : array of shape (N,)
    loss : str
        What a miss costs on one row, where μ = exp(w·Φ(x)) and r = y - w·Φ(x):

        - "poisson", for counts, is μ - y·ln μ. It needs y ≥ 0, and the model predicts μ.
        - "negative_binomial" is likewise for counts, with the variance μ + μ²/theta.
        - "gamma", for amounts, is y/μ + ln μ. It needs y > 0, and the model predicts μ.
        - "tweedie" is likewise for amounts that may be 0, with a variance in step with μ^power.
        - "binomial" is for proportions, with the trials as weights. It predicts a probability.
        - "huber", for outliers, is r² while |r| is within the threshold t, and then 2t·|r| - t².
        - "quantile" is quantile·r for r > 0, and otherwise (quantile - 1)·r.
        - "squared" and "logistic" are the losses of `fit_linreg` and `fit_logreg`.
    quantile : float
        For the quantile loss, the share of the rows that are to lie below the prediction.
    threshold : float, optional
        For Huber's loss, the size of r beyond which a row is an outlier. By default it is 1.345
        robust deviations of the fit's own residuals, where a robust deviation is the median of |r|
        divided by 0.6745. The model keeps it as `Model.threshold`.
    power : float
        For the Tweedie loss, between 1, which is Poisson's, and 2, which is gamma's.
    theta : float, optional
        For the negative binomial loss. By default it is fitted, and kept as `Model.theta`.
    class_weight
        As in `fit_logreg`, for the logistic loss alone.
    tol, max_iter
        As in `fit_logreg`. Huber's loss and a quantile take several fits, each with these limits.
    threads, progress, checkpoint, checkpoint_every
        As in `fit_linreg`.

    Returns
    -------
    Model
        Its E_in is the mean loss.

    Warns
    -----
    ConvergenceWarning
        If the loss has no finite minimum, or the steps ran out.

    Examples
    --------
    >>> nlt.fit_glm([0, 0, 1, 1], [1, 3, 5, 7], loss="poisson").predict([0, 1, 2]).round(6)
    array([ 2.,  6., 18.])
    >>> nlt.fit_glm([0, 1, 2, 3, 4], [1, 3, 5, 700, 9], loss="quantile").w.round(6)
    array([1., 2.])
    """
    return fit("glm", **locals())
