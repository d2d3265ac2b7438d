"""Reads tables from files as people really save them, whatever their columns mean."""
