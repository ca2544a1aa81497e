"""Baseline attacks, one a file."""
