"""A small tree of arithmetic, comparisons and choices, and a printer for each language."""
