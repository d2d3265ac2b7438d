"""The routes of the API. Each parses, calls one thing, and presents the answer."""
