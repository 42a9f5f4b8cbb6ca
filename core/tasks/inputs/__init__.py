"""What a model is given: a picture or a clip, of one size. An input is joined to a target to make a task."""
