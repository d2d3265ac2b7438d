"""The HTTP API: Hypercorn's connections, then the guard, then thin routes."""
