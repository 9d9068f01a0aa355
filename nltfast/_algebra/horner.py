"""Horner's rule for a tree of terms, as steps for the kernel.

A term's first input is its lowest, so the tree ends in many chains of powers of input 0. Each
chain would be pushed on the stack and popped. With those powers at hand, its terms are leaves.
"""

import functools

import numpy as np

from nltfast._algebra.terms import Terms
from nltfast._kernels.arguments import END, FIRST, JOIN, LEAF, POWER, START, Program
from nltfast._support.arrays import Array, frozen

Step = tuple[int, int, int, int]


@functools.lru_cache(maxsize=64)
def horner_program(terms: Terms, nodes: int) -> Program:
    """For a basis with this many nodes for each input."""
    plain = _steps(terms, nodes, with_powers=False)
    steps = min(plain, _steps(terms, nodes, with_powers=True), key=_cost)
    return Program(frozen([*steps, (END, 0, 0, 0)], np.int32), terms.Q + 2)


def factor_numbers(terms: Terms, nodes: int) -> Array:
    """For each partial product, the factor that it has more than its parent."""
    _, first, run, _ = terms.ancestry
    return terms.d + first * nodes + run - 1 if nodes else first


def _cost(steps: list[Step]) -> int:
    """A step that stores, or that loads two factors, takes twice as long."""
    return sum(1 if step[0] in (FIRST, LEAF) else 2 for step in steps)


def _steps(terms: Terms, nodes: int, with_powers: bool) -> list[Step]:
    parent, first, run, partials = (each.tolist() for each in terms.ancestry)
    factor, weight = factor_numbers(terms, nodes).tolist(), [terms.D] * len(parent)
    for term, partial in enumerate(partials):
        weight[partial] = term
    steps: list[Step] = []
    powers: list[int] = []
    children: dict[int, list[int]] = {}
    for partial in range(1, len(parent)):
        if with_powers and first[partial] == 0:
            if not powers:
                powers.append(factor[partial])
            elif run[partial] > len(powers):
                powers.append(terms.d * (1 + nodes) + len(steps))
                steps.append((POWER, factor[partial], powers[-2], powers[-1]))
            factor[partial] = powers[run[partial] - 1]
            parent[partial] = parent[parent[partial]] if run[partial] > 1 else parent[partial]
        children.setdefault(parent[partial], []).append(partial)

    pending: list[int | Step] = [0] if children else []
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            steps.append(item)
            continue
        # The first child's value never leaves the registers, so it should not be a leaf.
        head, *others = sorted(children[item], key=lambda child: child not in children)
        for child in others:
            if child in children:
                pending += [(JOIN, factor[child], 0, 0), child]
        pending += [
            (LEAF, factor[each], weight[each], 0) for each in others if each not in children
        ]
        if head in children:
            pending += [(FIRST, factor[head], weight[item], 0), head]
        else:
            pending.append((START, factor[head], weight[item], weight[head]))
    return steps
