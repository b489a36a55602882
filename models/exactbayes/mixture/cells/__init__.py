"""Each cell of a table as an interval of latent values: which interval, and the way back."""
