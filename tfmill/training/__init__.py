"""The training loop, its hardware and its workers."""
