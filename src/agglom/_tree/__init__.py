"""The Tree, and everything that reads it."""
