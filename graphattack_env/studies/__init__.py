"""Studies: every combination in one file, run once each, on any number of workers."""
