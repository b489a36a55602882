"""A PyMC model as a graph of our own, which evaluates in batches and supports proofs."""
