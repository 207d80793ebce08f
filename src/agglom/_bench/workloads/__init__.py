"""The kinds of work that can be timed, each with its contenders' calls and its check."""
