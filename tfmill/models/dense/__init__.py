"""What the tasks share that predict at each place of an image: tiles, cached views and a feature pyramid."""
