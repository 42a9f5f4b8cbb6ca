"""Which examples are the same thing again, though their bytes differ. It works on grey thumbnails."""
