"""Named formats that labelling tools and services export: Label Studio, Vertex AI, FiftyOne and Roboflow."""

SOURCES: dict[str, str] = {}
