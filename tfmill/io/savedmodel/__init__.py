"""Reading and running SavedModels."""
