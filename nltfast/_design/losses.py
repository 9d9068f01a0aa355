"""The pass that sums a loss over the scores of some polynomials."""

from dataclasses import dataclass

from nltfast._design.scores import ScoringJob, scores_of
from nltfast._losses import Loss
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array, may_overflow


def require_domain(loss: Loss, block: Block) -> None:
    if not loss.y_domain:
        return
    admitted = loss.admits(block.y).all(axis=1)
    if not admitted.all():
        row = int(admitted.argmin())
        raise ValueError(
            f"y is {block.y[row].min():g} in row {block.positions()[row]}, but the "
            f"{loss.name} loss needs a y that is {loss.y_domain}. Correct it, or use another loss."
        )


@dataclass(frozen=True, eq=False)
class SumLosses(ScoringJob[Array]):
    """Σ weight·loss for each target, where w is (targets, D) or a stack of such."""

    loss: Loss

    label, version = "losses", 3

    @property
    def outputs(self) -> int:
        return 2 * self.w[..., 0].size

    @property
    def takes_csr(self) -> bool:
        return self.basis.is_raw

    @may_overflow
    def step(self, block: Block) -> Array:
        require_domain(self.loss, block)
        losses = self.loss.value(block.y.T, scores_of(self.basis, block, self.w))
        return losses @ block.weight_or_ones()


class RequireDomain(SumLosses):
    label, uses_positions = "checking y", True
