"""Adds a reader, a task and an export format to tfmill. See docs/plugins.md."""
