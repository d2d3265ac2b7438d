"""The HTTP API: connections, then the guard, then thin routes."""
