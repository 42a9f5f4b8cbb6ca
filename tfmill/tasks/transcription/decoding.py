"""From a CTC network's logits to text. A path has a symbol for each frame, and the last symbol is the blank."""

import dataclasses
import functools

import tensorflow as tf

from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.transcription.beam_search import BeamSearch


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Takes each frame's likeliest symbol, or searches for the likeliest path of known words.

    Attributes:
        alphabet: The characters, in the order of their logits.
        vocabulary: The words that beam search prefers, between spaces. Without any, decoding is greedy.
        unknown_word_penalty: What another word costs there, as a log-probability.
    """

    alphabet: str
    vocabulary: str = ""
    unknown_word_penalty: float = 0.0

    @classmethod
    def of(cls, params: PostprocessParams) -> "Decoder":
        return cls(params.alphabet, params.vocabulary, params.unknown_word_penalty)

    @property
    def blank(self) -> int:
        return len(self.alphabet)

    @property
    def separator(self) -> int:
        """The symbol between words: the blank, in a script without spaces."""
        return self.alphabet.index(" ") if " " in self.alphabet else self.blank

    def paths(self, logits: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """From batch x frames x symbols to batch x frames, with blanks past each clip's end."""
        is_in_clip = tf.sequence_mask(lengths, tf.shape(logits)[1])
        logits = tf.where(is_in_clip[..., None], tf.cast(logits, tf.float32), self.certainly(self.blank))
        if not self.vocabulary:
            return tf.argmax(logits, -1, tf.int32)
        return self._search(tf.nn.log_softmax(logits))

    def certainly(self, symbol: int) -> tf.Tensor:
        """The logits of a frame that leaves no choice."""
        return tf.one_hot(symbol, self.blank + 1, 0.0, -1e9)

    def texts(self, paths: tf.Tensor) -> tf.Tensor:
        """Repeats are merged, and blanks are dropped."""
        is_new = paths != tf.pad(paths, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
        characters = tf.where(is_new, tf.gather(tf.constant([*self.alphabet, ""]), paths), "")
        return tf.strings.strip(tf.strings.regex_replace(tf.strings.reduce_join(characters, 1), " +", " "))

    def word_frames(self, paths: tf.Tensor) -> tf.Tensor:
        """Each word's first frame, and the frame after its last: batch x words x 2, padded with zeros."""
        batch, frames = tf.unstack(tf.shape(paths), 2)
        is_space = (paths == self.separator) & (paths != self.blank)
        numbers = tf.cumsum(tf.cast(is_space, tf.int32), 1, exclusive=True) + frames * tf.range(batch)[:, None]
        numbers = tf.where(is_space | (paths == self.blank), -1, numbers)  # which belong to no segment
        positions = tf.range(frames) + tf.zeros_like(paths)
        first = tf.math.unsorted_segment_min(positions, numbers, batch * frames)
        last = tf.math.unsorted_segment_max(positions, numbers, batch * frames)
        bounds = tf.reshape(tf.stack([first, last + 1], 1), [batch, frames, 2])
        return tf.ragged.boolean_mask(bounds, bounds[..., 1] > 0).to_tensor()

    @functools.cached_property
    def _search(self) -> BeamSearch:
        return BeamSearch(self.alphabet, self.vocabulary.split(" "), self.unknown_word_penalty)
