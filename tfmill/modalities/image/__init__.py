"""Images as a model's input."""
