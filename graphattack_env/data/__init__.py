"""Named data sets, generators, and the user's own graphs."""
