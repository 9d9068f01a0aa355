"""Mergeable passes over blocks, and what runs them."""
