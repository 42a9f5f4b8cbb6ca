"""Audio as a model's input."""
