"""`tfmill inspect`: what a checkpoint, a model or a set of records holds. No code from the file is ever run."""
