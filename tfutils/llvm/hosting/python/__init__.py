"""Policies that are a function in a user's Python file."""
