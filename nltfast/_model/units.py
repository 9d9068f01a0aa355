"""What a model's score measures, in words."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nltfast._model.fitted import Fitted
from nltfast._support.arrays import Array

GAP = "(missing)"
_DIGITS, _MOST_DECIMALS = 4, 9
_NAMES = {
    "identity": "the predicted {}",
    "log": "the log of the predicted {}",
    "logit": "the log odds of {}",
    "softmax": "the log probability of {}, up to a constant of the row",
    "sign": "the margin for {}",
}


class ScoreUnit(NamedTuple):
    link: str
    targets: tuple[str, ...]
    """What each score is of: a target, or a class."""
    are_classes: bool

    @classmethod
    def of(cls, fitted: Fitted) -> "ScoreUnit":
        schema, link = fitted.schema, fitted.loss.link.name
        if fitted.classes is None:
            numbered = tuple(f"y{t}" for t in range(schema.targets))
            return cls(
                link, schema.target_names or (numbered if schema.target_shape else ("y",)), False
            )
        labels = tuple(map(str, fitted.classes.tolist()[-schema.targets :]))
        return cls(link if fitted.loss.has_probabilities else "sign", labels, True)

    def name(self, target: int | None = None) -> str:
        if target is None and len(self.targets) > 1:
            return f"the score of each {'class' if self.are_classes else 'target'}"
        own = self.targets[target or 0]
        return _NAMES[self.link].format(f"class {own}" if self.are_classes else own)

    @property
    def factor_title(self) -> list[str]:
        """Of the table's column for exp(score), where that means something."""
        return {"log": ["factor"], "logit": ["odds factor"]}.get(self.link, [])

    def factor_text(self, score: float) -> list[str]:
        with np.errstate(over="ignore"):
            return [f"{np.exp(score):#.4g}".removesuffix(".") for _ in self.factor_title]

    def outcome(self, scores: Array, target: int) -> str:
        """A further sentence on what one row's scores predict, if a link hides that."""
        with np.errstate(over="ignore"):
            if self.link == "log":
                return f" The prediction is {np.exp(scores[target]):.6g}."
            if self.link in ("logit", "softmax"):
                others = [0.0, scores[target]] if self.link == "logit" else scores
                return f" The probability is {1 / np.exp(others - scores[target]).sum():.4g}."
        return ""


def number_text(values: Iterable[float], size: float, sign: str = "-") -> list[str]:
    """All with the decimals that give a number of this size four digits."""
    decimals = _DIGITS - 1 - math.floor(math.log10(size)) if 0 < size < math.inf else _DIGITS
    if abs(decimals) > _MOST_DECIMALS:
        return [f"{value:{sign}.{_DIGITS - 1}e}" for value in values]
    return [f"{value:{sign}z,.{max(decimals, 0)}f}" for value in values]
