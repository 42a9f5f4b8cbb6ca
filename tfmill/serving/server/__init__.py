"""`tfmill serve`: a pushed model over HTTP."""
