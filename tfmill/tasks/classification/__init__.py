"""Classification: one class for each image or clip."""
