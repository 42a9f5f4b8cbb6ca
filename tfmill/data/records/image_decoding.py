"""Chooses how a data set's images are decoded: which page, which bands, and which range of values."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

from tfmill.base import Unreadable, counted
from tfmill.base.questions import Ambiguous, Reading
from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.io import files
from tfmill.modalities.image import band_choice, range_choice, value_ranges
from tfmill.modalities.image.decoding import DEFAULT_DECODING, Decoding
from tfmill.modalities.image.image_spec import BaseImageSpec
from tfmill.modalities.image.range_choice import Scaling
from tfmill.modalities.image.rasters import GREY_OR_COLOUR
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import InputSpec

_STRAY = 0.1  # of the samples; so few odd images do not decide how the others are read
_MOST_MEASURED = 1000  # images
_MOST_MEASURED_VALUES = 2**28
_LEAST_MEASURED = 10


def choose(scan: Scan, samples: list[Sample], data: Data, remembered: InputSpec | None) -> Data:
    """Gives the scan's items their decoding, in place, and returns the settings with that choice in them.

    The recipe comes first, then the served model or the earlier spans, and then what the images hold.

    Args:
        scan: The data set.
        samples: Some of its inputs, of any kind, from `sampling.decode_samples`.
        data: The recipe's `data` settings.
        remembered: The input spec that the data continues, if any.

    Raises:
        Ambiguous: The images have several pages, or bands of which the recipe must name some.
    """
    earlier = remembered.decoding if isinstance(remembered, BaseImageSpec) else None
    decoding = earlier or DEFAULT_DECODING
    if data.page:
        decoding = decoding._replace(page=data.page)
    if data.bands:
        decoding = decoding._replace(bands=data.bands, band_count=0)
    if not earlier:
        _ask_about_pages(scan, samples, decoding)
        decoding = decoding._replace(band_count=_band_count(samples, data))
    if samples[0].target is not None:
        _ask_about_bands_of_pairs(decoding)

    bits, ranges = _scaling(scan, samples, data, decoding, earlier)
    decoding = decoding._replace(bits=bits, value_ranges=ranges)
    if decoding != DEFAULT_DECODING:
        scan.items = [item._replace(decoding=decoding) for item in scan.items]
    if bits != DEFAULT_DECODING.bits:
        scan.guessed["data.bits"] = bits
    if ranges:
        scan.guessed["data.value_range"] = ranges[0] if len(ranges) == 1 else ranges
    return dataclasses.replace(
        data, bits=bits, value_range=ranges or None, bands=decoding.bands, page=decoding.page or None
    )


def _ask_about_pages(scan: Scan, samples: list[Sample], decoding: Decoding) -> None:
    """A few animations among photos are read by their first frame. The pages of a TIFF are never stray."""
    with_pages = [sample for sample in samples if sample.lost.page_count]
    has_tiffs = any(sample.format == "TIFF" for sample in with_pages)
    if not has_tiffs and len(with_pages) <= max(1, _STRAY * len(samples)):
        return
    counts = sorted({sample.lost.page_count for sample in with_pages})
    fewest = counts[0] if len(with_pages) == len(samples) else 1
    readings = [Reading("the first page", {"data.page": 1})]
    if fewest > 1:
        readings.append(Reading(f"page {fewest}, or any before it", {"data.page": fewest}))
    all_pages = tuple(range(1, fewest + 1))
    if counts == [fewest] and not decoding.bands and _are_pages_bands(scan, samples[0], all_pages):
        readings.append(Reading(f"the {fewest} pages as the bands of one image", {"data.bands": list(all_pages)}))
    how_many = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    found = f"Of {counted(len(samples), 'images')} looked at, {len(with_pages)} had {how_many} pages or frames."
    raise Ambiguous(f"{found} Which page is the input?", readings)


def _are_pages_bands(scan: Scan, sample: Sample, all_pages: tuple[int, ...]) -> bool:
    is_possible = sample.format == "TIFF" and (sample.target is None or len(all_pages) in GREY_OR_COLOUR)
    trials = _previews(scan, scan.items[:_LEAST_MEASURED], Decoding(bands=all_pages))
    trial = next(trials, None) if is_possible else None
    return trial is not None and not trial.lost.page_count


def _band_count(samples: list[Sample], data: Data) -> int:
    """How many bands the images have, if all are to be used and they are not grey or colour. Otherwise 0."""
    counts = Counter(sample.lost.band_count for sample in samples if sample.lost.band_count)
    if counts.total() <= _STRAY * len(samples):
        return 0
    count, images = counts.most_common(1)[0]
    if data.channels:
        if count == 4:  # colour, with one more band
            return 0
        question = f"The images have {count} bands, and data.channels is {data.channels}. Which bands are meant?"
        raise Ambiguous(question, band_choice.readings(count))
    if 2 * images > len(samples):
        return count
    question = f"Of {counted(len(samples), 'images')} looked at, only {images} had {count} bands. Which are to be used?"
    raise Ambiguous(question, band_choice.readings(min(3, *counts)))


def _ask_about_bands_of_pairs(decoding: Decoding) -> None:
    count = decoding.band_count or len(decoding.bands)
    if count and count not in GREY_OR_COLOUR:
        question = f"The images have {count} bands, and restoration takes grey or colour. Which bands are to be used?"
        raise Ambiguous(question, band_choice.readings(count, decoding.bands))


def _scaling(scan: Scan, samples: list[Sample], data: Data, decoding: Decoding, earlier: Decoding | None) -> Scaling:
    if data.value_range or data.bits:
        ranges = value_ranges.as_ranges(data.value_range)
        if decoding.bands and len(decoding.bands) != len(ranges) >= max(decoding.bands):  # they are for all bands
            ranges = tuple(ranges[band - 1] for band in decoding.bands)
        return Scaling(data.bits or DEFAULT_DECODING.bits, ranges)
    sampled_usages = [usage for sample in samples for usage in sample.lost.usages]
    if earlier and (earlier.bands == decoding.bands or not earlier.value_ranges):
        kept = Scaling(earlier.bits, earlier.value_ranges)
        if sampled_usages and not earlier.bands:
            scan.notes += range_choice.warnings_about_kept(kept, sampled_usages)
        return kept
    if not sampled_usages:
        return Scaling()
    usages = _measure(scan, decoding)
    if not usages:
        return Scaling()
    is_mostly_eight_bits = 2 * sum(bool(sample.lost.usages) for sample in samples) < len(samples)
    scaling = range_choice.choose(usages, prefers_plain=is_mostly_eight_bits)
    scan.notes += scaling.notes()
    return scaling


def _measure(scan: Scan, decoding: Decoding) -> list[value_ranges.Usage]:
    """Measures more images than the samples hold, since rare ones may be the brightest."""
    usages: list[value_ranges.Usage] = []
    value_count = 0
    for number, sample in enumerate(_previews(scan, scan.items[:_MOST_MEASURED], decoding), 1):
        usages += sample.lost.usages
        height, width, channels = sample.values.shape
        value_count += height * width * max(channels, decoding.band_count, len(decoding.bands))
        if value_count > _MOST_MEASURED_VALUES and number >= _LEAST_MEASURED and usages:
            break
    return usages


def _previews(scan: Scan, items: list[Item], decoding: Decoding) -> Iterator[Sample]:
    preview = decoding._replace(is_preview=True)
    with files.Slices() as slices:
        for item in items:
            try:
                yield scan.reader(item._replace(decoding=preview), slices)
            except Unreadable:  # the conversion reports it
                continue
