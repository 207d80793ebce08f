"""Checks answers against the definitions. Nothing here uses the library's metrics, rules or loops."""
