"""Matches specs with a model's signatures, whatever its format. Needs no TensorFlow."""
