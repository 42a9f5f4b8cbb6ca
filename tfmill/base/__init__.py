"""What every other folder uses: errors, progress events, limits, secrets, and helpers for text and threads."""

from tfmill.base.errors import InputError, TfmillError, TooLong, Unreadable
from tfmill.base.wording import counted, did_you_mean, short_list

__all__ = ["InputError", "TfmillError", "TooLong", "Unreadable", "counted", "did_you_mean", "short_list"]
