"""Proofs that no edits within a threat reach the goal, by branch and bound."""
