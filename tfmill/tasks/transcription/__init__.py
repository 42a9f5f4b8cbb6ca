"""Speech recognition with CTC: a transcript for each clip."""
