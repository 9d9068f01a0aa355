"""Pictures of models and sweeps. This needs Matplotlib, from the "plot" extra.

Each function draws on the Axes that it is given, or on a new figure, and returns them. Data is
taken as the learners take it; of more than 5,000 rows, a fixed random sample is drawn.
"""

from nltfast.plot._boundaries import boundaries, boundary, z_space
from nltfast.plot._complexity import growth, nested_sets, sweep

__all__ = ["boundaries", "boundary", "growth", "nested_sets", "sweep", "z_space"]
