"""Horner's rule for a tree of terms, as steps for the kernel."""

import functools

import numpy as np

from nltfast._algebra.terms import Terms
from nltfast._kernels.arguments import FIRST, JOIN, LEAF, LEAVES, START
from nltfast._support.arrays import Array

Step = tuple[int, int, int, int]


@functools.lru_cache(maxsize=64)
def horner_steps(terms: Terms, plain_powers: bool) -> Array:
    """The rows of a `Program`, with lines in place of their factors."""
    parent, variable, _, lines = terms.ancestry
    term_at = np.full(len(parent), terms.D)
    term_at[lines] = np.arange(terms.D)
    weight = term_at.tolist()
    children: dict[int, list[int]] = {}
    for line, its_parent in enumerate(parent.tolist()[1:], 1):
        children.setdefault(its_parent, []).append(line)

    steps: list[Step] = []
    pending: list[int | Step] = [0] if children else []
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            two_leaves = plain_powers and item[0] == LEAF and steps[-1][0] == LEAF
            if two_leaves and variable[item[1]] == variable[steps[-1][1]] + 1:
                item = (LEAVES, *steps.pop()[1:3], item[2])
            steps.append(item)
            continue
        # The first child's value never leaves the registers, so it should not be a leaf.
        first, *others = sorted(children[item], key=lambda child: child not in children)
        for child in reversed(others):
            deep = child in children
            pending += [(JOIN, child, 0, 0), child] if deep else [(LEAF, child, weight[child], 0)]
        if first in children:
            pending += [(FIRST, first, weight[item], 0), first]
        else:
            pending.append((START, first, weight[item], weight[first]))
    return np.array(steps, np.int32).reshape(-1, 4)
