"""Engines, which run a frozen backbone: for training, for evaluation and for predictions."""
