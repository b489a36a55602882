"""The compiled sampler: a chain's state, its moves, and the loop that runs them."""
