"""Adds a source, a task and an export format to tfmill. docs/architecture.md walks through it."""
