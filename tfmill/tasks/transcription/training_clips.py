"""Which clips a recognizer is trained on: the user's, and variants of some that teach it pauses and silence."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfmill.modalities.audio import silences
from tfmill.modalities.audio.silences import Variant
from tfmill.store import records
from tfmill.store.records import Examples

# How many of each variant are added, as shares of the number of clips. More delay a short training from scratch.
FOR_AN_ADAPTER = {Variant.REPEATED: 0.1, Variant.SILENCE: 0.03}
FROM_SCRATCH = {Variant.REPEATED: 0.02, Variant.SILENCE: 0.01}
_FEWEST_CLIPS = 200  # that the shares are taken of
_MOST_CLIPS = 400  # beyond which the same variants come several times, as each costs a pass of the backbone
_VARIED_SECONDS = 120  # of speech, at most


def at_most(examples: Examples, seconds: float) -> Examples:
    """The first by content hash, which are as good as random. They stay nearly the same when clips are added."""
    examples = _by_digest(examples)
    count = int(np.searchsorted(np.cumsum(examples.column("seconds")), seconds))
    return examples.take(np.arange(max(1, count)))


def with_silences(examples: Examples, separator: str, shares: Mapping[Variant, float]) -> Examples:
    """`separator` is written at each pause, even the last: a network hears too little to tell them apart."""
    is_short = examples.column("seconds") <= np.median(examples.column("seconds"))
    varied = at_most(examples.where(is_short), _VARIED_SECONDS)
    parts = [silences.as_variant(examples, Variant.ORIGINAL)]
    for variant, share in shares.items():
        count = min(len(examples), round(share * max(len(examples), _FEWEST_CLIPS)))
        distinct = min(len(varied), round(share * _MOST_CLIPS))
        part = silences.as_variant(varied.take(np.arange(count) % distinct), variant)
        transcripts = [(text + separator) * variant for text in part.column("transcript").tolist()]
        parts.append(part.with_column("transcript", transcripts))
    return _by_digest(dataclasses.replace(examples, table=records.concatenate_indexes([part.table for part in parts])))


def separator_for(examples: Examples) -> str:
    """A space, unless the script has none: transcripts without spaces are single words if they mostly recur."""
    transcripts = examples.column("transcript").tolist()
    has_words = any(" " in text for text in transcripts) or len(set(transcripts)) <= len(transcripts) / 2
    return " " if has_words else ""


def _by_digest(examples: Examples) -> Examples:
    return examples.take(np.argsort(examples.column("digest"), kind="stable"))
