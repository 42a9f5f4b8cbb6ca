"""Batch inference: a model's predictions for many unlabelled files or records."""
