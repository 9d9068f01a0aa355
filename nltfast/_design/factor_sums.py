"""The pass that finds the means of a model's factors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.column_form import ColumnForm
from nltfast._passes.job import Job
from nltfast._passes.subsample import Subsample
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


class FactorSums(NamedTuple):
    sums: Array
    weight: Array
    subsample: Subsample


@dataclass(frozen=True, eq=False)
class SumFactors(Job[FactorSums]):
    """Over the rows that have no gap."""

    form: ColumnForm
    rows_per_subsample: int = 0
    """So many rows give a `Subsample` of the usual size. With 0 it stays empty."""

    result, label = FactorSums, "means"

    @property
    def cost(self) -> int:
        return self.form.factors.factors.size

    def step(self, block: Block) -> FactorSums:
        X = block.X
        weight = block.weight_or_ones()
        gaps = block.missing_rows()
        if len(gaps):
            X, weight = np.delete(X, gaps, axis=0), np.delete(weight, gaps)
        drawn = Subsample.of(block, self.rows_per_subsample) if self.rows_per_subsample else None
        subsample = drawn or Subsample(X[:0].copy(), np.empty(0))
        return FactorSums(self.form.sums(X, weight), np.asarray(weight.sum()), subsample)

    def merge(self, a: FactorSums, b: FactorSums) -> FactorSums:
        subsample = Subsample(*map(np.concatenate, zip(a.subsample, b.subsample, strict=True)))
        return FactorSums(a.sums + b.sums, a.weight + b.weight, subsample)
