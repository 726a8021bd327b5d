"""Why a policy decides as it does. `explanation.py` is the way in."""
