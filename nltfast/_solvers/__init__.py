"""Loops over a Design and a Loss, each of which gives a Solution."""
