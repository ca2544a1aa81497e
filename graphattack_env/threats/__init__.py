"""What an attacker may do, and its only way to the victim."""
