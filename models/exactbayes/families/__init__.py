"""Likelihoods with their priors, one a file."""
