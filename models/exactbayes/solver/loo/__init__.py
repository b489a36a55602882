"""Leave-one-out cross-validation of a solution: how well the other rows predict each row."""
