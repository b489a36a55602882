"""The Markov kernels that a fit can run, and what they share."""
