"""Admission: the checks on a submitted transaction, and the mempool that it then enters."""
