"""Ways to hold the live clusters and find each one's nearest."""
