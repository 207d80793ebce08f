"""The entry points: check, plan, run, assemble."""
