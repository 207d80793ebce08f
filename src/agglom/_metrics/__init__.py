"""Metric records, and the two builders that turn them into distances."""
