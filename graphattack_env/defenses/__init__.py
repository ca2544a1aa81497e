"""Defenses, one a file. A defense is a way to train a victim."""
