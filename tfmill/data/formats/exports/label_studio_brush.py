"""Decodes the run lengths of Label Studio's brush: RGBA pixels, packed by the JavaScript library @thi.ng/rle-pack.

The bits start with the count of values (32 bits), their size less one (5), and four sizes of a run's length, each
less one (4). A run is a flag, the choice among those sizes (2), its length less one, and then its values: one that is
repeated if the flag is set, and otherwise all of them.
"""

from collections.abc import Sequence

import numpy as np

from tfmill.base import limits

_CHANNELS = 4  # the last is alpha, which tells where the brush has painted


class _Bits:
    """Reads numbers from bytes, the highest bit first."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.position = 0

    def read(self, size: int) -> int:
        start = self.position
        self.position += size
        end_byte = -(-self.position // 8)
        if end_byte > len(self._content):
            raise ValueError("a brush's run lengths are cut short")
        window = int.from_bytes(self._content[start // 8 : end_byte])
        return (window >> (8 * end_byte - self.position)) & ((1 << size) - 1)


def painted_runs(rle: Sequence[int], width: int, height: int) -> list[int]:
    """Returns the lengths of the runs of unpainted and painted pixels in turn, row by row.

    A stroke has soft edges, and may be translucent. A pixel is painted if it has half the highest opacity.

    Raises:
        ValueError: If the bytes are damaged, or are not for an image of this size.
    """
    if not 0 < width * height <= limits.SERVED_PIXELS:
        raise ValueError(f"a brush's image has the impossible size {width}x{height}")
    alphas, lengths = _alpha_runs(_Bits(bytes(list(rle))), width * height)
    is_painted = 2 * np.array(alphas) > max(alphas)
    ends = np.cumsum(lengths)
    changes = ends[np.flatnonzero(np.diff(is_painted))]
    bounds = [0, 0] if is_painted[0] else [0]
    return list(np.diff([*bounds, *changes, ends[-1]]).tolist())


def _alpha_runs(bits: _Bits, pixel_count: int) -> tuple[list[int], list[int]]:
    """Returns the opacities, and how many pixels have each. The image itself is never made."""
    value_count = bits.read(32)
    if value_count != _CHANNELS * pixel_count:
        raise ValueError(f"a brush has {value_count // _CHANNELS:,} pixels, and its image {pixel_count:,}")
    value_size = bits.read(5) + 1
    length_sizes = [bits.read(4) + 1 for _ in range(4)]
    alphas = []
    lengths = []
    start = 0
    while start < value_count:
        is_repeat = bits.read(1)
        end = min(start + bits.read(length_sizes[bits.read(2)]) + 1, value_count)
        first_bit = bits.position
        pixels = range(start // _CHANNELS, end // _CHANNELS)  # those whose alpha is in the run
        if is_repeat:
            alpha = bits.read(value_size)
            if pixels:
                alphas.append(alpha)
                lengths.append(len(pixels))
        else:
            for pixel in pixels:
                bits.position = first_bit + (_CHANNELS * (pixel + 1) - 1 - start) * value_size
                alphas.append(bits.read(value_size))
                lengths.append(1)
            bits.position = first_bit + (end - start) * value_size
        start = end
    return alphas, lengths
