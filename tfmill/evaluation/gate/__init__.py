"""The gate's rules, as pure functions of per-example scores. Nothing here runs a model or opens a file."""
