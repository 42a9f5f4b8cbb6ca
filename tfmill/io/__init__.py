"""Files, buckets, downloads, archives, TFRecords, SavedModels and Beam's runners."""
