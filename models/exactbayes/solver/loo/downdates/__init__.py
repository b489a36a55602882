"""For each kind of block, how one row is taken out of it."""
