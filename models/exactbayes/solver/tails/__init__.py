"""Whether an integral is finite: the form of a tail, and the poles of a quantity."""
