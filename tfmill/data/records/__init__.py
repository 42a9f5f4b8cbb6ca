"""From a source's items to records."""
