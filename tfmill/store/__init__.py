"""The work folder: reusable outputs, pushed versions and summaries."""
