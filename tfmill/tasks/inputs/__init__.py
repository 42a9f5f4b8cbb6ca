"""What a model is given: an image or a clip, of one size. An input is joined to a target to make a task."""
