"""Regression: one number for each image or clip."""
