"""Pictures, sound, records, SavedModels and a report's blocks."""
