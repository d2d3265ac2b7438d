"""Talks to a node: the HTTP transport, the API, deadlines, and the blocking and async runtimes."""
