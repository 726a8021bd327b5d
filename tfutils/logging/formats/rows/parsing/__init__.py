"""Reads rows of text: kernels convert the rows that fit a layout, and Python looks at the others."""
