"""Hyperparameter search over `train` settings. It chooses and prunes trials, and its caller trains them."""
