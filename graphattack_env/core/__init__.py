"""Graphs, threats and the oracle, in NumPy and Numba alone."""
