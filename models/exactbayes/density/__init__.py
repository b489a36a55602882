"""Kernel and nearest-neighbour density estimates."""
