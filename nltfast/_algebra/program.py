"""Horner's rule for a tree of terms, as steps for the kernel."""

import functools

import numpy as np

from nltfast._algebra.terms import Terms
from nltfast._kernels.tables import FIRST, JOIN, LEAF, START
from nltfast._support.arrays import Array


@functools.lru_cache(maxsize=64)
def horner_steps(terms: Terms) -> Array:
    """Rows of (step, line whose factor it multiplies by, term whose weight it adds)."""
    parent, _, _, lines = terms.ancestry
    term_at = np.full(len(parent), terms.D)
    term_at[lines] = np.arange(terms.D)
    weight = term_at.tolist()
    children: dict[int, list[int]] = {}
    for line, its_parent in enumerate(parent.tolist()[1:], 1):
        children.setdefault(its_parent, []).append(line)

    steps: list[tuple[int, int, int]] = []
    pending: list[int | tuple[int, int, int]] = [0]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            steps.append(item)
        elif item not in children:
            steps.append((START, 0, weight[item]))
        else:
            # The first child's value never leaves the registers, so it should not be a leaf.
            first, *others = sorted(children[item], key=lambda child: child not in children)
            for child in reversed(others):
                deep = child in children
                pending += (
                    [(JOIN, child, terms.D), child] if deep else [(LEAF, child, weight[child])]
                )
            pending += [(FIRST, first, weight[item]), first]
    return np.array(steps, np.int32)
