"""Collapsed Gibbs sweeps with split-merge moves: the clusters' parameters are integrated out."""
