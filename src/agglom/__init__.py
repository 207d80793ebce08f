"""Exact hierarchical clustering, on any array backend."""

from agglom._tree.table import Table
from agglom._tree.tree import Tree

__all__ = ["Table", "Tree"]
