"""One example as it is decoded, before it is fitted to a record."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from tfmill.modalities.image import image_codec


class Sample(NamedTuple):
    """An item's content."""

    values: NDArray[Any]
    format: str
    lost: image_codec.Lost = image_codec.Lost()
    target: NDArray[Any] | None = None
    rate: int = 0
    mask: NDArray[Any] | None = None  # each pixel's code, as `mask_codec` has them
