"""Reads a TFLite file, and lowers it for the native compiler. Needs no TensorFlow."""
