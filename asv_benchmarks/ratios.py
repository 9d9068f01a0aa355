"""The contests as asv series."""

from . import contests
from .workloads import INPUTS, SHAPES, cases

LOGISTIC_SHAPES = cases((3, 5), (5, 4), (20, 2), (10, 3))
OTHER_SHAPES = cases((1, 1), (1, 5), (1, 20), (3, 3), (10, 1), (100, 1), (50, 2), (30, 3), (98, 2))


def speed_up(times):
    return times[1] / times[0]


class SpeedUp:
    params, param_names, unit = [SHAPES], ["(d, Q)"], "times as fast"

    def track_fit_linreg_over_gram(self, shape):
        return speed_up(contests.linreg(shape))

    def track_predict_over_product(self, shape):
        return speed_up(contests.predict(shape))

    def track_fit_pocket_over_numpy(self, shape):
        return speed_up(contests.pocket(shape))

    def track_two_threads_over_one(self, shape):
        return speed_up(contests.threads(shape))

    def track_share_of_dgemm(self, shape):
        return speed_up(contests.dgemm(shape))


class Cost:
    params, param_names, unit = [SHAPES], ["(d, Q)"], "times as long"

    def track_transform_over_fill(self, shape):
        return 1 / speed_up(contests.transform(shape))

    def track_sweep_over_fit(self, shape):
        return 1 / speed_up(contests.sweep(shape))


class Logistic:
    params, param_names, unit = [LOGISTIC_SHAPES], ["(d, Q)"], "times as fast"

    def track_fit_logreg_over_scikit_learn(self, shape):
        return speed_up(contests.logreg(shape))


class LogisticCost:
    params, param_names, unit = [LOGISTIC_SHAPES], ["(d, Q)"], "times as long"

    def track_sweep_over_fit(self, shape):
        return 1 / speed_up(contests.logistic_sweep(shape))


class OtherShapes:
    params, param_names, unit = [OTHER_SHAPES], ["(d, Q)"], "times as fast"

    def track_moments_over_gram(self, shape):
        return speed_up(contests.moments(shape))


class OtherInputs:
    params, param_names, unit = [SHAPES, INPUTS], ["(d, Q)", "inputs"], "times as fast"

    def track_fit_linreg_over_gram(self, shape, inputs):
        return speed_up(contests.linreg(shape, inputs))


class SmallJob:
    unit = "times as fast"

    def track_fit_linreg_over_scikit_learn(self):
        return speed_up(contests.small_job())
