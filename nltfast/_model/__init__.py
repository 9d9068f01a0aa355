"""Fitted models and summaries, and their files."""
