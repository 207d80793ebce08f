"""The `agglom` command: one file for each subcommand, and a few that they share."""
