"""Exact hierarchical clustering, on any array backend."""

from agglom._tree.tree import Tree

__all__ = ["Tree"]
