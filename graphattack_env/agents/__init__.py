"""Agents that learn to attack through the environments alone."""
