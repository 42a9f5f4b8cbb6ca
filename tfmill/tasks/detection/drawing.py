"""Draws boxes and their captions on an image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfmill.base import text
from tfmill.modalities.image import image_codec
from tfmill.tasks.colours import COLOURS
from tfmill.tasks.detection import geometry

_MOST_CAPTIONS = 60  # more would hide the objects


def draw(
    pixels: image_codec.Pixels,
    boxes: geometry.Edges,
    classes: Sequence[int] | np.ndarray,
    captions: Sequence[str] = (),
    long_side: int | None = None,
) -> Image.Image:
    """The image in colour, with a box in each class's colour.

    Args:
        pixels: The image.
        boxes: In its pixels. The first is drawn on top.
        classes: Their ids.
        captions: One for each box, or none.
        long_side: To which the image is resized before anything is drawn.
    """
    image = Image.fromarray(image_codec.with_channels(image_codec.viewable(pixels), 3))
    factor = long_side / max(image.size) if long_side else 1
    image = image.resize((max(1, round(image.width * factor)), max(1, round(image.height * factor))))
    canvas = ImageDraw.Draw(image)
    line = 1 + max(image.size) // 700
    font = ImageFont.load_default(max(10, max(image.size) // 60))
    palette = list(COLOURS.values())
    for number in reversed(range(len(boxes))):
        left, top, right, bottom = (boxes[number] * factor).tolist()
        colour = palette[classes[number] % len(palette)]
        canvas.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=colour, width=line)
        if 0 < len(captions) <= _MOST_CAPTIONS:
            caption = text.printable(captions[number])
            _, _, width, height = font.getbbox(caption)
            x = max(0, min(left, image.width - width - 2))
            y = max(0, top - height - 1)
            canvas.rectangle((x, y, x + width + 2, y + height + 1), fill=colour)
            canvas.text((x + 1, y), caption, "black", font)
    return image
