"""One example as it is decoded, before it is fitted to a record."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from tfmill.modalities.image import image_codec


class Sample(NamedTuple):
    """An item's content, which a reader's function returns.

    Attributes:
        values: An image as uint8, height x width x channels or bands, or mono audio as floats in -1..1.
        format: The file's format, such as "PNG", for the data's statistics.
        lost: What decoding had to drop from an image, such as bits beyond eight.
        target: The image that is to be predicted, for restoration.
        rate: The samples per second, for audio.
        mask: Each pixel's code, as `mask_codec` has them, for segmentation.

    Example:
        Sample(np.zeros((8, 8, 1), np.uint8), "gauge")
    """

    values: NDArray[Any]
    format: str
    lost: image_codec.Lost = image_codec.Lost()
    target: NDArray[Any] | None = None
    rate: int = 0
    mask: NDArray[Any] | None = None

    @property
    def content(self) -> NDArray[Any]:
        """What identifies the example, whichever bands or range of values are used.

        Of a pair, that is the target: two noisy shots of one scene are the same example.
        """
        if self.target is not None:
            return self.target
        return self.values if self.lost.stored is None else self.lost.stored
