"""Judges draws with no solution, by identities that hold for the posterior of any model."""
