"""Victims that take a window of a series and a matrix, and those that learn the matrix."""
