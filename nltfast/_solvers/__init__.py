"""The algorithms that find terms and weights."""
