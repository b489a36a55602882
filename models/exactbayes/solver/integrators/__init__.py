"""The methods of integration over the continuous outer unknowns."""
