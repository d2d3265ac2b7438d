"""The HTTP server and the API's routes."""
