"""Records of a clip with its transcript."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tfmill.base import Unreadable, short_list
from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import Target
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec
from tfmill.store.records import Examples, Records

if TYPE_CHECKING:
    import tensorflow as tf

    from tfmill.modalities.constants import Constants

STRIDE = 2  # spectrogram frames to each of the network's output frames


@dataclasses.dataclass(frozen=True)
class TranscriptionTarget(Target):
    """A record holds its `transcript` as text. The alphabet is Transform's to find, so new letters change no record."""

    LABEL_COLUMN: ClassVar = "transcript"

    @classmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        return cls()

    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        """CTC needs an output frame for each character, and one more between two that are the same."""
        seconds = float(encoded_input.index_row["seconds"])
        rate = int(encoded_input.features["sample_rate"])
        available = output_frames(audio_codec.frames(round(seconds * rate), rate))
        needed = len(item.label) + sum(first == second for first, second in itertools.pairwise(item.label))
        if available < needed:
            raise Unreadable(f"its {seconds:.2f} s give {available} output frames, and its transcript needs {needed}")
        return Encoded({"transcript": item.label}, {"transcript": item.label})

    def describe(self) -> str:
        return "speech"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        return _TranscriptFeature("string", name="transcript")

    def facts(self, examples: Examples) -> Facts:
        return {"alphabet": dict(sorted(_characters(examples).items()))}

    def review(self, records: Records) -> list[str]:
        unseen = _characters(records.split(records.gate_split)).keys() - _characters(records.split("train")).keys()
        if not unseen:
            return []
        characters = short_list([repr(character) for character in sorted(unseen)], 10)
        return [f"No training transcript has {characters}, so the model cannot learn to write them. Add some that do."]


class _TranscriptFeature(LabelFeature):
    def decode(self, stored: tf.Tensor) -> tf.Tensor:
        """To Unicode code points."""
        import tensorflow as tf

        return tf.strings.unicode_decode(stored, "UTF-8")

    def analyze(self, stored: tf.Tensor, constants: Constants) -> Constants:
        import tensorflow as tf
        import tensorflow_transform as tft

        # As numbers, since a vocabulary file cannot hold a space.
        vocabulary = tft.vocabulary(tf.strings.as_string(self.decode(stored).flat_values), vocab_filename="alphabet")
        code_points = tf.sort(tf.strings.to_number(tf.strings.split(tf.io.read_file(vocabulary)), tf.int32))
        alphabet = tf.strings.unicode_encode(tf.reshape(code_points, [1, -1]), "UTF-8")[0]
        return dataclasses.replace(constants, alphabet=alphabet)

    def transform(self, stored: tf.Tensor, constants: Constants) -> tf.Tensor:
        """To ids in the alphabet; one past its end for a character that it lacks."""
        import tensorflow as tf

        code_points = self.decode(stored)
        alphabet = self.decode(tf.reshape(constants.alphabet, []))
        matches = code_points.flat_values[:, None] == alphabet
        ids = tf.where(tf.reduce_any(matches, 1), tf.argmax(matches, 1), tf.size(alphabet, tf.int64))
        return code_points.with_flat_values(tf.reshape(ids, [-1]))


def output_frames(frames: Any) -> Any:
    """How many frames the network gives for so many of a spectrogram: a number or a tensor."""
    return (frames + STRIDE - 1) // STRIDE


def _characters(examples: Examples) -> Counter[str]:
    return Counter("".join(examples.column("transcript")))
