"""The growth of one target in one dictionary, from its first round to the mean of its folds."""

import math
from typing import NamedTuple

import numpy as np

from nltfast._growth import terms as tables
from nltfast._growth.dictionary import Dictionary, Fit
from nltfast._growth.fold import Fold, Response, Split
from nltfast._growth.path import PATIENCE, Each, Path, advance, without_outliers
from nltfast._growth.polynomials import PRECISE, ROW_SHARE
from nltfast._growth.score import mean_fit
from nltfast._growth.selection import backward, inverse_factor
from nltfast._growth.working import EXACT
from nltfast._support.arrays import Array

# The terms must beat the constant by this in rows × log(squared error): a likelihood ratio of 150.
EVIDENCE = 10.0
# A fold whose terms leave this many times the median fold's noise has missed what the others found.
_FAR_WORSE = 10.0
# Of a mean of polynomials, a term stays if its loss exceeds this share of the noise. Saturated rows
# make terms seem cheaper to lose, so under other losses than squares the share is lower.
_LEAST_LOSS, _LEAST_WORKING_LOSS = 0.5, 0.1
# With up to this many rows and little noise, the rows that a fold lacks can be worth digits.
_FEW_ROWS = 500
# A model of all rows may then have this many times the terms with which the best fold came within
# twice its least error. Far more would fit the noise, which leave-one-out errors cannot see.
_MORE_TERMS = 1.5


class Grown(NamedTuple):
    """One target's scores, in the units of its `Response`."""

    fits: list[Fit]
    sizes: Array
    errors: Array
    """Each round's terms as a mean over the folds, and its error as a sum over held-out rows."""
    best_round: int
    held_out_scores: Array
    """Of shape (scores, the test rows of all splits in turn)."""


def beats_the_constant(response: Response, constant: float, errors: Array) -> bool:
    """From the constant's summed held-out error, and a model's error on each of those rows."""
    is_robust = bool(response.loss.smoothing)
    evidence = EVIDENCE / (2 if is_robust else 1) / len(errors)
    return constant - errors.sum() > without_outliers(errors, is_robust) * math.expm1(evidence)


class Growth:
    def __init__(
        self, dictionary: Dictionary, response: Response, start: Array, seed: int, is_short: bool
    ) -> None:
        """`is_short` says that the result must keep to the dictionary's most terms, as folds do."""
        self.dictionary, self._response, self._start = dictionary, response, start
        self._seed, self._is_short = seed, is_short
        self.paths: list[Path] = []

    def add(self, splits: list[Split]) -> None:
        """Folds that grow in step must all come at once."""
        dictionary, seed = self.dictionary, 1000 * self._seed + len(self._folds)
        folds = [
            Fold.new(dictionary, self._response, split, self._start, seed + number)
            for number, split in enumerate(splits)
        ]
        if dictionary.strengths:
            self.paths += [Path(folds, dictionary.most_terms)] if folds else []
            return
        for fold in folds:
            most = min(
                dictionary.most_terms, max(int(ROW_SHARE * len(fold.split.train)), len(self._start))
            )
            self.paths.append(Path([fold], most))

    @property
    def _folds(self) -> list[Fold]:
        return [fold for path in self.paths for fold in path.folds]

    @property
    def growing(self) -> list[Path]:
        return [path for path in self.paths if not path.is_done]

    @property
    def grown_terms(self) -> int:
        return max(fold.size for fold in self._folds) - len(self._start)

    def rounds_to_reach(self, terms: float) -> int:
        """So many grown ones, counting the round that does."""
        sizes = self._by_round([path.sizes for path in self.paths]).max(axis=1)
        return 1 + int(np.count_nonzero(sizes - len(self._start) < terms))

    def _by_round(self, series: list[list[list[float]]] | list[list[list[int]]]) -> Array:
        """Of shape (rounds, folds). A path that has stopped stays at its last round."""
        rounds = max(map(len, series))
        return np.hstack([np.pad(own, ((0, rounds - len(own)), (0, 0)), "edge") for own in series])

    def least_errors(self, folds: int) -> Array:
        """After each round, on the first folds. One that is far off the others must not decide."""
        errors = self._by_round([path.errors for path in self.paths])[:, :folds]
        typical = 2 * folds * np.median(np.minimum.accumulate(errors), axis=1)
        return np.minimum(
            np.minimum.accumulate(errors.sum(axis=1)), typical if folds > 2 else np.inf
        )

    def result(self, each: Each, judges: int) -> Grown:
        """The first `judges` folds have held-out rows. Any others give the terms in their place."""
        while self.growing:
            advance(self.growing, each)
        folds, response = self._folds[:judges], self._response
        held_out = response.on(np.concatenate([fold.split.test for fold in folds]))
        constants = np.hstack([np.tile(f.train.start()[:, None], len(f.split.test)) for f in folds])
        constant = float(held_out.errors(constants).sum())
        sizes = self._by_round([path.sizes for path in self.paths]).mean(axis=1)
        errors = self._by_round([path.errors for path in self.paths]).sum(axis=1)
        best_round = int(np.median([path.best_round for path in self.paths]))
        if len(self._start) > 1:
            sizes, errors, best_round = (
                np.append(1, sizes),
                np.append(constant, errors),
                best_round + 1,
            )

        scores = np.hstack([own for path in self.paths for own in path.best_scores][:judges])
        if not self._beats(held_out, constant, scores, judges):
            zeros, terms = np.zeros(1), tables.constant(self._start.shape[1])
            fits = [Fit(terms, np.array([w]), zeros, zeros, 1.0) for w in response.start()]
            return Grown(self._refitted(fits), sizes, errors, 0, constants)
        return Grown(self._mean(each, judges), sizes, errors, best_round, scores)

    def _beats(self, held_out: Response, constant: float, scores: Array, judges: int) -> bool:
        errors = held_out.errors(scores)
        if len(self.paths) > 1:
            # Each fold's own best round flatters it, unless that is by far.
            common = self._by_round([path.errors for path in self.paths]).sum(axis=1).min()
            errors = errors * min(common / (errors.sum() or 1.0), 2.0)
        return beats_the_constant(held_out, constant, errors)

    def _refitted(self, fits: list[Fit]) -> list[Fit]:
        searches = [score.search for score in self._folds[0].scores]
        fold = Fold.on_all_rows(self.dictionary, self._response, fits, searches)
        fold.settle(self.paths[0].best_strength, max(len(fit.w) for fit in fits))
        return fold.fits

    def _mean(self, each: Each, judges: int) -> list[Fit]:
        """Each fold's terms are weighed by all rows, of which some had no part in their choice."""
        chosen = [fits for path in self.paths for fits in path.best_fits]
        by_fold = each(self._refitted, chosen[judges:] or chosen)
        noises = [np.mean([fit.noise for fit in fits]) for fits in by_fold]
        usual = _FAR_WORSE * np.median(noises) + EXACT
        by_fold = [fits for fits, noise in zip(by_fold, noises, strict=True) if noise <= usual]
        fits = [mean_fit(list(own)) for own in zip(*by_fold, strict=True)]
        if self.dictionary.strengths:
            return self._refitted(self._pruned(fits, 0.0)) if self._is_short else fits
        if not self._response.loss.is_quadratic:
            return self._pruned(fits, _LEAST_WORKING_LOSS)

        # Held-out rows say what is noise: the fits' own residuals are too small by selection.
        error = np.median(
            [path.least / len(path.folds[0].split.test) for path in self.paths[:judges]]
        )
        fit = fits[0]._replace(noise=float(error))
        if error < PRECISE and len(self._response.weight) <= _FEW_ROWS:
            fit = self._grown_on_all_rows(fit, [own[0] for own in by_fold])
        return self._pruned([fit], _LEAST_LOSS, fit.noise)

    def _pruned(self, fits: list[Fit], floor: float, noise: float | None = None) -> list[Fit]:
        """Without the terms that the others stand in for, to within that share of the noise."""
        fold = Fold.on_all_rows(
            self.dictionary, self._response, fits, [self._folds[0].scores[0].search] * len(fits)
        )
        values, pruned = np.array([score.values for score in fold.scores]), []
        for own, fit in enumerate(fits):
            working = fold.train.of_score(own, values).at(values[own], len(fit.w))
            gram = self.dictionary.matrix(fit.terms, fold.split.train).gram(working.weight)
            gram[np.diag_indices_from(gram)] += (
                fit.ridge + self.dictionary.jitter * gram.diagonal() + 1e-300
            )
            factor, most = (
                inverse_factor(gram),
                self.dictionary.most_terms if self._is_short else len(fit.w),
            )
            least = max(
                floor * (working.noise if noise is None else noise), EXACT * len(working.weight)
            )
            stay, w = backward(factor.T @ factor, fit.w, np.ones(len(fit.w)), least, 1, most)
            pruned.append(Fit(fit.terms[stay], w, fit.ridge[stay], fit.squares[stay], fit.noise))
        return pruned

    def _grown_on_all_rows(self, mean: Fit, by_fold: list[Fit]) -> Fit:
        """The best fold goes on, and replaces the mean if its leave-one-out error is far lower."""
        rows = np.arange(len(self._response.weight), dtype=np.int32)
        best = min(self.paths, key=lambda path: path.least)
        needed = next(
            size
            for size, error in zip(best.sizes, best.errors, strict=True)
            if error[0] <= 2 * best.least
        )
        most = min(
            self.dictionary.most_terms, int(min(ROW_SHARE * len(rows), _MORE_TERMS * needed[0]))
        )
        start = min(by_fold, key=self._leave_one_out)
        fold = Fold.new(self.dictionary, self._response, Split(rows, rows[:0]), self._start, 0)
        fold = Fold.on_all_rows(self.dictionary, self._response, [start], [fold.scores[0].search])
        fits, errors = [start], [self._leave_one_out(start)]
        while len(errors) - np.argmin(errors) <= PATIENCE and fits[-1].noise > EXACT:
            fold.advance(1.0, True, max(most, 1))
            fits.append(fold.fits[0])
            errors.append(self._leave_one_out(fits[-1]))
        fit, error = fits[int(np.argmin(errors))], min(errors)
        # The one is too low by selection, and the other too high by its correction.
        noise = math.sqrt(fit.noise * error)
        usual = np.median([self._leave_one_out(each) for each in by_fold])
        return fit._replace(noise=noise) if error < usual / 2 else mean

    def _leave_one_out(self, fit: Fit) -> float:
        """With the correction of Chapelle, Vapnik and Bengio (2002) for many terms on few rows."""
        n, k, root = len(self._response.weight), len(fit.w), np.sqrt(self._response.weight)
        [(_, Z)] = self.dictionary.matrix(fit.terms, np.arange(n, dtype=np.int32)).tiles(root, n)
        gram = Z @ Z.T
        factor = inverse_factor(
            gram + np.diag(fit.ridge + self.dictionary.jitter * gram.diagonal())
        )
        free = np.maximum(1 - np.sum((factor @ Z) ** 2, axis=0), 1e-12)
        error = np.mean(((root * self._response.y[0] - fit.w @ Z) / free) ** 2)
        return float(error * n / max(n - k, 1) * (1 + np.sum(factor**2)))
