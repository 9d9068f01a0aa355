"""Errors, limits and file writing that every layer shares."""
