"""The precision matrix of a Gaussian block: its entries, and its factors."""
