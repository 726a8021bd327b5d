"""Checks a model against what its use demands."""
