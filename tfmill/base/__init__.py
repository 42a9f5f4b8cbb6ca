"""Errors, events, files and limits."""

from tfmill.base.errors import InputError, TfmillError, Unreadable, counted, nearest, some

__all__ = ["InputError", "TfmillError", "Unreadable", "counted", "nearest", "some"]
