"""The CTC head that a pretrained speech recognizer came with, as it writes the user's alphabet."""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfmill.models.backbones.audio_backbone import CtcHead

_SUITS_FROM = 0.5  # of the transcripts' letters, that it must be able to write
_LEAST_LIKELY = -20.0  # as a log-probability, so that an adapter can overrule it
_UNKNOWN_CHARACTER = -12.0  # the log-probability of each character that it lacks


class PretrainedHead(NamedTuple):
    """Untouched, apart from the order and the letter case of its symbols.

    Attributes:
        alphabet: The user's characters and its own, so that a letter which no training transcript has is not lost.
        head: As the backbone has it.
        outputs: The head's output for each of those characters and then for the blank; -1 where it has none.
    """

    alphabet: str
    head: CtcHead
    outputs: np.ndarray

    @classmethod
    def for_transcripts(cls, head: CtcHead | None, characters: Counter[str]) -> Self | None:
        """None if there is no head, or the transcripts are in another script."""
        if not head:
            return None
        is_upper = sum(count * (character.isupper() - character.islower()) for character, count in characters.items())
        spelt = [symbol.upper() if is_upper > 0 else symbol.lower() for symbol in head.symbols]
        outputs = {symbol: output for output, symbol in enumerate(spelt) if len(symbol) == 1 and output != head.blank}
        letters = Counter({character: count for character, count in characters.items() if character != " "})
        known = sum(count for letter, count in letters.items() if {letter.upper(), letter.lower()} & outputs.keys())
        if known < _SUITS_FROM * letters.total():
            return None
        alphabet = "".join(sorted(characters.keys() | outputs.keys()))
        return cls(alphabet, head, np.array([*(outputs.get(character, -1) for character in alphabet), head.blank]))

    def __call__(self, frames: tf.Tensor) -> tf.Tensor:
        """From batch x frames x depth to log-probabilities."""
        width = len(self.head.kernel)
        logits = tf.reshape(frames[..., :width], [-1, width]) @ self.head.kernel + self.head.bias
        own = tf.gather(tf.maximum(tf.nn.log_softmax(logits), _LEAST_LIKELY), np.maximum(self.outputs, 0), axis=1)
        is_known = (self.outputs >= 0).astype(np.float32)
        ordered = own * is_known + _UNKNOWN_CHARACTER * (1 - is_known)
        return tf.reshape(ordered, [-1, tf.shape(frames)[1], len(self.outputs)])
