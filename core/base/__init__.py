"""Errors, events, files and limits."""

from tfmill.core.base.errors import InputError, TfmillError, Unreadable, counted, nearest, some

__all__ = ["InputError", "TfmillError", "Unreadable", "counted", "nearest", "some"]
