"""When an attack has won, and by what margin. One goal a file."""
