"""Answering one compiler's questions with a policy."""
