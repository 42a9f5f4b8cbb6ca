"""Batch scoring: a model's answers for many unlabelled files or records."""
