"""The work folder: the step cache, pushed versions, run summaries and lineage, and migrations of old stored data."""
