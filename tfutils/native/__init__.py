"""A flat tensor graph, compiled to machine code. Knows no TensorFlow."""
