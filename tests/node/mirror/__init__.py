"""Tests of the mirror and of failover, against a real PostgreSQL and a real nginx."""
