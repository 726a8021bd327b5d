"""The steps of `export_policy`."""
