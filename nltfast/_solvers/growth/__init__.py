"""Growing a sparse polynomial on rows in memory. docs/growth.md derives the method."""

from nltfast._solvers.growth.entry import grow
from nltfast._solvers.growth.families import derivatives, family_of, offset_of
from nltfast._solvers.growth.interface import Curve, Expansion, Grown, Options, Task

__all__ = [
    "Curve",
    "Expansion",
    "Grown",
    "Options",
    "Task",
    "derivatives",
    "family_of",
    "grow",
    "offset_of",
]
