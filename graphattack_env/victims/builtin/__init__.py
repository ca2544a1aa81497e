"""The victims that have names, with one file for each kind of label."""
