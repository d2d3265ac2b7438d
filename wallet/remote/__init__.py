"""The way to a node: HTTP, its API, deadlines, and the two ways in which all that is run."""
