"""What is predicted, what a case is, and what an attacker may see of it. One task a file."""
