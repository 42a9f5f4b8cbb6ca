"""Predicting with a pushed model: in Python, in batches, over HTTP and in other runtimes."""
