"""Reading, flattening, matching and lowering a TensorFlow graph."""
