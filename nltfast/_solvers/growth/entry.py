"""The entry point."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nltfast._solvers.growth.interface import Execute, Grown, Options, Task
from nltfast._solvers.growth.levels import Levels
from nltfast._solvers.growth.orthonormal_fit import fit_orthonormal
from nltfast._solvers.growth.problem import Problem
from nltfast._solvers.growth.raw_fit import fit_raw, size_doubts
from nltfast._support.arrays import Array, frozen
from nltfast._support.blas import serial_blas


def in_turn(tasks: Sequence[Task]) -> list[Any]:
    return [task.run() for task in tasks]


def grow(
    X: Array, y: Array, weight: Array | None, options: Options, execute: Execute = in_turn
) -> Grown:
    """Choose each target's terms, and how many, by held-out error.

    X is finite float64 (n, d), y is (n,) or (n, targets), and `weight` is positive or None.
    Classes come as ±1, in one column for two of them and otherwise in one for each.
    `execute` runs a batch of tasks, on any threads, and returns their results in order.
    """
    if len(X) < 2:
        raise ValueError(f"Choosing terms takes 2 rows or more, to hold one out; got {len(X)}.")
    with serial_blas():
        levels = Levels.of(X, options.exclusive)
        problem = Problem.of(y, weight, levels, options)
        fit = fit_raw if options.basis == "raw" else fit_orthonormal
        maps, polynomials, targets = fit(X, problem, execute)
    rows = problem.held_out
    held_weight = np.ones(len(rows)) if weight is None else weight[rows]
    doubts = size_doubts(targets, options) if options.basis == "raw" else ()
    return Grown(maps, polynomials, tuple(targets), frozen(rows), frozen(held_weight), doubts)
