"""Decodes the first few items of a scan, from which the record spec and the size of shards are chosen."""

from tfmill.base import InputError, Unreadable
from tfmill.config.settings import Data
from tfmill.data.formats.base import Scan
from tfmill.io import files
from tfmill.modalities.image import image_planning
from tfmill.modalities.image.decoding import DEFAULT_DECODING, PREVIEW
from tfmill.modalities.sample import Sample
from tfmill.store.plan import Plan

_MIN_SAMPLES = 5
_MAX_SAMPLES = 200
_MAX_INPUT_BYTES = 2**27
_KEPT_BYTES = 2**28  # of inputs and targets, past which only a summary of each sample is kept
_FAILURES_SHOWN = 20


def decode_samples(plan: Plan, scan: Scan, data: Data) -> list[Sample]:
    """Returns the first readable items' content, without their masks.

    Images for which no decoding has been chosen are previews, from which `image_decoding` chooses one.

    Raises:
        InputError: No item can be read.
    """
    samples = []
    failures = list(scan.skipped)
    input_bytes = 0
    target_bytes = 0
    preview = PREVIEW._replace(bands=data.bands, page=data.page or 0)
    with files.Slices() as slices:
        for item in scan.items:
            decoding = preview if item.decoding == DEFAULT_DECODING else item.decoding
            try:
                sample = scan.reader(item._replace(decoding=decoding), slices)
            except Unreadable as reason:
                failures.append((item.source, str(reason)))
                continue
            sample = sample._replace(mask=None, lost=sample.lost._replace(stored=None))
            input_bytes += sample.values.nbytes
            if sample.target is not None:
                target_bytes += sample.target.nbytes
            if input_bytes + target_bytes > _KEPT_BYTES:
                sample = image_planning.summarized(sample)
            samples.append(sample)
            if len(samples) == _MAX_SAMPLES or (input_bytes > _MAX_INPUT_BYTES and len(samples) >= _MIN_SAMPLES):
                break
    if not samples:
        lines = [f"  {path}: {reason}" for path, reason in sorted(failures)[:_FAILURES_SHOWN]]
        raise InputError(f"{data.path}, read as {plan.source}, has no readable examples.", *lines)
    return samples
