"""Multi-label classification: any number of labels for each image or clip. Its `data.task` is `tagging`."""
