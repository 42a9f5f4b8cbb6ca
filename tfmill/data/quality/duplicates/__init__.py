"""Near-duplicate detection: finds examples that show the same thing though their bytes differ, by grey thumbnails."""
