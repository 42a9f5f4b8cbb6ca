"""What the tasks share whose model is a body with a linear head: a class, tags or a number, of any input."""
