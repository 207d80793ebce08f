"""Finds the cases, or the distances, in a file as a person saved it."""
