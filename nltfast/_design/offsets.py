"""What a fit needs to know of its rows' offsets. `scores_of` adds them to the scores."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from nltfast._losses import Loss
from nltfast._losses.links import LOG
from nltfast._passes.job import Job
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._sources.roles import offsets_among
from nltfast._support.arrays import Array, may_overflow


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
    if loss.is_additive and offsets_among(runner.reader.roles):
        return runner.with_spec(subtracts_offset=True)
    return runner


@dataclass(frozen=True, eq=False)
class _SumOffsets(Job[Array]):
    label, cost, takes_csr = "offsets", 1, True

    @may_overflow
    def step(self, block: Block) -> Array:
        offset, weight = block.extras["offset"], block.weight_or_ones()
        return np.array([weight.sum(), weight @ offset, weight @ np.exp(offset)])


def _offset_sums(runner: Runner) -> Array:
    return runner.run(_SumOffsets())


def typical_offset(runner: Runner, loss: Loss) -> float:
    """For the start of a descent: what the constant must make up for."""
    if not runner.has_offsets:
        return 0.0
    weight, total, exposure = runner.remembered(_offset_sums, np.ndarray)
    if loss.link is LOG and 0 < exposure < np.inf:
        return float(np.log(exposure / weight))
    return float(total / weight)
