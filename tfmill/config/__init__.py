"""The recipe: every setting of a run, its checks, and the user's functions that it names."""
