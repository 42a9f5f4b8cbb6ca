"""Named formats that labelling tools and services export: Label Studio, Vertex AI, FiftyOne and Roboflow.

Each tool's module parses its files into an `export.Export`. The rest is shared: `fields` chooses the labels,
`locations` finds the files, `consensus` settles what annotators disagree on, and `source` makes the scan.
"""
