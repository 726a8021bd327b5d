"""A flat tensor graph, compiled to machine code. Knows no model format.

A front end builds a `graph.Graph` with `ops`, `functions`, `formulas`, `moves`, `compound`, `checks` and
`draws`, and raises `UnsupportedModelError` for what it cannot express. `compiler` makes that a program, and
`runtime` calls it.
"""
