"""Named formats that pack many examples into one file: Parquet and WebDataset.

Each format reads its files into `shards.Shard`s. From there on they share the code: `fields` chooses the input and the
label, `labels` and `objects` parse the label, and `scanning` makes the items.
"""
