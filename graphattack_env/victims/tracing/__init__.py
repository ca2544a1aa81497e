"""Seeing what a model does with its graph, so that those operations can be run on other rows."""
