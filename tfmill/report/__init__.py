"""The end of a run: its report and its webhook."""
