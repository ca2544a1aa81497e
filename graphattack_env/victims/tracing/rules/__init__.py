"""What each kind of tensor operation means for the nodes and arcs that it works on."""
