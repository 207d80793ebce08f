"""Linkage rules and their registry."""

from agglom._rules import builtin  # noqa: F401 (fills the registry)
