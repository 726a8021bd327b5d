"""Training an inlining policy on a user's own build. `search.py` has the method."""
