"""One file a route: each joins a source of distances to a merge loop."""
