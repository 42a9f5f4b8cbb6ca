"""Decodes the first few items of a scan, from which the record spec and the size of shards are chosen."""

from tfmill.base import InputError, Unreadable
from tfmill.config.settings import Data
from tfmill.data.formats.base import Scan
from tfmill.io import files
from tfmill.modalities.image import image_planning
from tfmill.modalities.sample import Sample
from tfmill.store.plan import Plan

_MIN_SAMPLES = 5
_MAX_SAMPLES = 200
_MAX_INPUT_BYTES = 2**27
_KEPT_BYTES = 2**28  # of inputs and targets, past which only a summary of each sample is kept
_FAILURES_SHOWN = 20


def decode_samples(plan: Plan, scan: Scan, data: Data) -> list[Sample]:
    """Returns the first readable items' content, without their masks.

    Raises:
        InputError: No item can be read.
    """
    samples = []
    failures = list(scan.skipped)
    input_bytes = 0
    target_bytes = 0
    with files.Slices() as slices:
        for item in scan.items:
            try:
                sample = scan.reader(item, slices)._replace(mask=None)
            except Unreadable as reason:
                failures.append((item.source, str(reason)))
                continue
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
