"""Victims that predict the links of the next snapshot from a history."""
