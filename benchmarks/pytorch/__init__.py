"""What a user might write in PyTorch instead. These run in an environment that has no tfmill."""
