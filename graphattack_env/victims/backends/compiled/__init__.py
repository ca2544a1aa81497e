"""Queries answered by kernels that recompute only what an edit can reach."""
