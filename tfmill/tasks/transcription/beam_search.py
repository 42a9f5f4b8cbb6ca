"""Beam search that prefers the words of a vocabulary, as TensorFlow operations, so that a served model can hold it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

_WIDTH = 24
_FEWEST_TRANSCRIPTS = 2  # with a word, so that no name or number that was said only once leaves with the model
_MOST_TRANSITIONS = 2**22  # letters of all words, times symbols
_FURTHER_LETTER = 0.25  # of the penalty, for each letter of an unknown word after the one that showed it to be so
_ROOT, _UNKNOWN = 0, 1  # nodes of the trie
_NEVER = -1e30


def vocabulary_of(transcripts: Iterable[str], alphabet: str) -> list[str]:
    """Their common words, sorted. Only so many are taken that the search's tables stay small."""
    counts = Counter(word for transcript in transcripts for word in dict.fromkeys(transcript.split(" ")))
    letters = set(alphabet)
    words = [word for word, count in counts.most_common() if count >= _FEWEST_TRANSCRIPTS and set(word) <= letters]
    transitions = np.cumsum(list(map(len, words))) * (len(alphabet) + 1)
    return sorted(words[: np.searchsorted(transitions, _MOST_TRANSITIONS)])


class BeamSearch:
    """Walks a trie of the words. Any other word may be spelt too, at a penalty, so one that is clearly said is kept.

    A hypothesis is a node of the trie and the last frame's symbol. Of two equal ones, the likelier goes on (Viterbi).

    Args:
        alphabet: The characters, in the order of their symbols. The blank follows them.
        words: Of those characters.
        penalty: For each word that is not among them, as a log-probability.
    """

    def __init__(self, alphabet: str, words: Sequence[str], penalty: float) -> None:
        successors, is_word = _trie(alphabet, words)
        ending_costs = np.where(is_word, 0, penalty)
        costs = np.where(successors == _UNKNOWN, penalty, 0)
        costs[_UNKNOWN] = penalty * _FURTHER_LETTER
        if " " in alphabet:
            successors[:, alphabet.index(" ")] = _ROOT
            costs[:, alphabet.index(" ")] = ending_costs
        self._symbols = len(alphabet) + 1
        with tf.init_scope():  # so that all signatures share them
            self._successors = tf.constant(successors, tf.int32)
            self._costs = tf.constant(costs, tf.float32)
            self._ending_costs = tf.constant(ending_costs, tf.float32)

    def __call__(self, log_probabilities: tf.Tensor) -> tf.Tensor:
        """From batch x frames x symbols to the best path of each clip."""
        blank = self._symbols - 1
        zeros = tf.zeros([tf.shape(log_probabilities)[0], _WIDTH], tf.int32)
        scores = tf.cast(zeros, tf.float32) + tf.one_hot(0, _WIDTH, 0.0, _NEVER)
        by_frame = tf.transpose(log_probabilities, [1, 0, 2])
        scores, nodes, symbols, parents = tf.scan(
            self._advance, by_frame, (scores, zeros + _ROOT, zeros + blank, zeros)
        )
        best = tf.argmax(scores[-1] - tf.gather(self._ending_costs, nodes[-1]), 1, tf.int32)

        def go_back(later: tuple[tf.Tensor, tf.Tensor], frame: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, ...]:
            return tuple(tf.gather(values, later[0], batch_dims=1) for values in frame)

        _, paths = tf.scan(go_back, (parents, symbols), (best, best), reverse=True)
        return tf.transpose(paths)

    def _advance(self, beam: tuple[tf.Tensor, ...], frame: tf.Tensor) -> tuple[tf.Tensor, ...]:
        scores, nodes, last_symbols, _ = beam
        every_symbol = tf.range(self._symbols)
        writes_nothing = (every_symbol == last_symbols[..., None]) | (every_symbol == self._symbols - 1)
        next_nodes = tf.where(writes_nothing, nodes[..., None], tf.gather(self._successors, nodes))
        totals = scores[..., None] + frame[:, None] - tf.where(writes_nothing, 0.0, tf.gather(self._costs, nodes))

        flat = [-1, _WIDTH * self._symbols]
        scores, chosen = tf.math.top_k(tf.reshape(totals, flat), _WIDTH)
        nodes = tf.gather(tf.reshape(next_nodes, flat), chosen, batch_dims=1)
        symbols = chosen % self._symbols
        states = nodes * self._symbols + symbols
        is_repeated = tf.reduce_any((states[..., None] == states[:, None]) & np.tri(_WIDTH, k=-1, dtype=bool), 2)
        return tf.where(is_repeated, _NEVER, scores), nodes, symbols, chosen // self._symbols


def _trie(alphabet: str, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each node's successor for each symbol, and whether a word may end there for nothing."""
    prefixes = sorted({word[:end] for word in words for end in range(1, len(word) + 1)})
    nodes = {"": _ROOT} | {prefix: node for node, prefix in enumerate(prefixes, _UNKNOWN + 1)}
    symbols = {character: symbol for symbol, character in enumerate(alphabet)}
    successors = np.full((len(nodes) + 1, len(alphabet) + 1), _UNKNOWN)
    for prefix in prefixes:
        successors[nodes[prefix[:-1]], symbols[prefix[-1]]] = nodes[prefix]
    return successors, np.isin(np.arange(len(successors)), [_ROOT, _UNKNOWN, *(nodes[word] for word in words)])
