"""Draws against exact answers, calibration and held-out scores."""
