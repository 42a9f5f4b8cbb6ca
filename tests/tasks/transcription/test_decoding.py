import itertools

import numpy as np
import pytest
import tensorflow as tf

from tfmill.tasks.transcription import beam_search, ctc
from tfmill.tasks.transcription.decoding import Decoder


def decode(decoder, logits, lengths):
    return [text.decode() for text in decoder.texts(decoder.paths(logits, tf.constant(lengths))).numpy()]


def test_decoding_merges_repeats_unless_a_blank_parts_them():
    logits = tf.one_hot([[1, 3, 1, 0, 2, 2, 1], [1, 1, 3, 3, 3, 2, 2]], 4)
    assert decode(Decoder(" az"), logits, [6, 4]) == ["aa z", "a"]


def test_a_word_lasts_from_its_first_letter_to_its_last():
    paths = tf.constant([[0, 3, 1, 1, 3, 2, 0, 3, 0, 2, 3], [3] * 11, [3, 1, *[3] * 9]])
    expected = [[[2, 6], [9, 10]], [[0, 0], [0, 0]], [[1, 2], [0, 0]]]
    assert Decoder(" az").word_frames(paths).numpy().tolist() == expected
    assert Decoder("baz").word_frames(paths[:1]).numpy().tolist() == [[[0, 10]]]


def test_beam_search_mends_a_doubtful_letter_and_keeps_a_clear_new_word():
    doubtful, clear = (8 * np.eye(4, dtype=np.float32)[[1, 3, 1, 0, 2]] for _ in range(2))
    doubtful[2, 2] = 7
    logits = np.stack([doubtful, 3 * clear])
    assert decode(Decoder(" az"), logits, [5, 5]) == ["aa z", "aa z"]
    assert decode(Decoder(" az", "az z", 5.0), logits, [5, 5]) == ["az z", "aa z"]


def test_beam_search_finds_the_best_of_all_paths_of_known_words():
    logits = np.random.default_rng(0).normal(0, 2, (12, 6, 4)).astype(np.float32)
    decoder = Decoder(" az", "aa az z", 1000.0)
    paths = np.array(list(itertools.product(range(4), repeat=6)), np.int32)
    texts = [text.decode() for text in decoder.texts(paths).numpy()]
    is_known = [set(text.split()) <= {"aa", "az", "z"} for text in texts]
    scores = np.where(is_known, logits[:, np.arange(6), paths].sum(2), -np.inf)
    assert decode(decoder, logits, [6] * 12) == [texts[best] for best in scores.argmax(1)]


def test_a_word_of_only_one_transcript_stays_out_of_the_vocabulary():
    transcripts = ["call anna anna", "call home", "go home é", "é"]
    assert beam_search.vocabulary_of(transcripts, " acehlmnog") == ["call", "home"]


def test_the_dense_loss_has_the_values_and_gradients_of_the_sparse_one():
    logits = tf.constant(np.random.default_rng(0).normal(0, 2, (4, 12, 4)), tf.float32)
    lengths, labels = (
        tf.constant([12, 3, 7, 5]),
        tf.constant([[0, 0, 1, 2], [1, 1, -1, -1], [-1, -1, -1, -1], [0, 1, 2, -1]]),
    )

    def run(dense):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            losses = ctc.loss(logits, lengths, labels, dense)
        return losses.numpy(), tape.gradient(losses, logits).numpy()

    for of_dense, of_sparse in zip(run(True), run(False), strict=True):
        assert of_dense == pytest.approx(of_sparse, abs=1e-4)


def test_no_value_of_the_dense_loss_is_larger_than_frames_times_states():
    frames, characters = 750, 256

    def loss(logits, labels):
        return ctc.loss(logits, tf.constant([frames]), labels, dense=True)

    specs = tf.TensorSpec([1, frames, 30]), tf.TensorSpec([1, characters], tf.int32)
    graph = tf.function(loss).get_concrete_function(*specs).graph
    (loop,) = [operation for operation in graph.get_operations() if operation.type.endswith("While")]
    of_a_frame = [tensor.shape.num_elements() or 0 for tensor in loop.inputs]
    assert max(of_a_frame) == 2 * characters + 1
