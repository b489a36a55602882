"""PyMC models, one a file, and the step method for mixtures."""
