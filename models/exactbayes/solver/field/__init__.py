"""Latent Gaussian fields: a Gaussian approximation, corrected by importance weights."""
