"""The merge loops, one a file."""
