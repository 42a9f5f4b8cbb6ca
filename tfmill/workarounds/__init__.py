"""What the stack needs in order to work well. Each workaround names its reason and the version that needs it."""
