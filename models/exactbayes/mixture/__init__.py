"""Mixture priors, their exact posterior, the compiled sampler and its fit."""
