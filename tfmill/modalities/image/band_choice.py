"""The question of which bands to use, where a model takes only grey or colour images."""

from collections.abc import Sequence

from tfmill.base.questions import Reading

_SENTINEL_2_BANDS = (12, 13)  # its levels 2A and 1C


def readings(count: int, numbers: Sequence[int] = ()) -> list[Reading]:
    """Returns the likely choices of one or three among `count` bands. `numbers` are theirs, if not 1 to `count`."""
    choices = []
    if count in _SENTINEL_2_BANDS and not numbers:
        choices.append(Reading("Sentinel-2's red, green and blue", {"data.bands": [4, 3, 2]}))
    numbers = list(numbers or range(1, count + 1))
    if count >= 3:
        choices.append(Reading("three bands as red, green and blue, such as the first", {"data.bands": numbers[:3]}))
    choices.append(Reading("one band as grey, such as the first", {"data.bands": numbers[:1]}))
    return choices
