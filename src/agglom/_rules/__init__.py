"""Linkage rules and their registry."""
