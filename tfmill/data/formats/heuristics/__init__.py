"""Guesses from the data's content what it is: classes or numbers, masks, image pairs, or bounding boxes."""
