"""The shapes of the HTTP API, which the node writes and the wallet reads."""
