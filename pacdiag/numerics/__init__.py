"""Arithmetic on plain arrays. Nothing here knows about predictions or scores."""
