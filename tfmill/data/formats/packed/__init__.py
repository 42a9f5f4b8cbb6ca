"""Named formats that pack many examples into one file: Parquet and WebDataset."""

SOURCES: dict[str, str] = {}
