"""`sweep_Q`: the error of each degree on held-out rows, and the choice among them."""
