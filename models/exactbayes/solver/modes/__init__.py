"""The search for the modes of the outer unknowns."""
