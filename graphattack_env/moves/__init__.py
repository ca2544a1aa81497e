"""Which edits are legal, and how they read. One kind of move a file."""
