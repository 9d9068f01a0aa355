"""The asv suite. `python -m asv_benchmarks` prints the tables of the docs from the same code."""
