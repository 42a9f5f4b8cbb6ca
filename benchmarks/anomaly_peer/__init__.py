"""The peer of the anomaly benchmark. It runs in an environment of its own."""
