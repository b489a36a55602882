"""The Gaussian approximation to a field, and the proposal for the unknowns outside it."""
