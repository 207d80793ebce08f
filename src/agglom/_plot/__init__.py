"""Draws what `_tree` has laid out. Nothing here knows about a Tree."""
