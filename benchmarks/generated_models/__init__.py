"""Random PyMC models, their true posteriors, and a judge of ``solve``'s answers to them.

Only ``judge`` imports exactbayes, and it uses only the public API.
"""
