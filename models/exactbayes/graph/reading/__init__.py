"""From a PyMC model to the graph."""
