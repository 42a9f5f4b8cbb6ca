"""The search for `train` settings. It chooses and judges trials, and leaves their training to its caller."""
