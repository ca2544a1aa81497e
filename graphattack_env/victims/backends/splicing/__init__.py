"""Running a recorded model on just the rows that some edits change."""
