"""What an agent sees of a case: which nodes, and which columns for each. One observer a file."""
