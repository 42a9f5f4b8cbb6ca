"""Errors, events, files and limits."""
