"""The Logger, and how it turns values, records and evaluations into packed events."""
