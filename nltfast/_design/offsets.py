"""What a fit needs to know of its rows' offsets. `scores_of` adds them to the scores."""

import functools
from collections.abc import Collection

import numpy as np

from nltfast._losses import Loss
from nltfast._losses.links import LOG
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


def require_offsets_suit(roles: Collection[str], loss: Loss, classes: Array | None = None) -> None:
    if "exposure" in roles and loss.link is not LOG:
        raise ValueError(
            f"An exposure multiplies the mean of a log link, and the {loss.name} loss has none. "
            'Use offset, or a loss such as "poisson" or "tweedie".'
        )
    has_one_score = loss.has_probabilities and (classes is None or len(classes) == 2)
    if "offset" in roles and loss.classifies and not has_one_score:
        raise ValueError(
            "Among classifiers, only a logistic one of two classes takes an offset, which is added "
            "to its log odds. Leave the offset out, or make it a column of X."
        )


def with_offsets(runner: Runner, loss: Loss) -> Runner:
    """Where the loss depends on y - score alone, the offset comes off y, and no solver sees it."""
    if loss.is_additive and runner.reader.has_offset:
        return runner.with_spec(subtracts_offset=True)
    return runner


def _typical(loss: Loss, block: Block) -> float:
    offset = block.extras["offset"]
    if loss.link is not LOG:
        return float(np.average(offset, weights=block.weight))
    top = offset.max()
    return float(top + np.log(np.average(np.exp(offset - top), weights=block.weight)))


def typical_offset(runner: Runner, loss: Loss) -> float:
    """What the constant must make up for. It only starts a descent, so the first block will do."""
    if not runner.has_offsets:
        return 0.0
    found = (visit(functools.partial(_typical, loss)) for visit in runner.visits())
    return next(each for each in found if each is not None)
