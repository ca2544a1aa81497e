"""When the edits reach the victim. One stage a file."""
