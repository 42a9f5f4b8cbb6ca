"""From raw files to checked records."""
