"""What is odd about converted data."""
