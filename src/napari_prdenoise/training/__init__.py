"""Training data, recipes and the optimisation loop."""
