"""A transcriber's signatures. Decoding is inside them."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfmill.base import limits
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.audio import audio_codec, audio_ops
from tfmill.modalities.bounded_ops import checked, in_pieces
from tfmill.store.results import Tuned
from tfmill.tasks.given import Given
from tfmill.tasks.given import waveform as waveform_of
from tfmill.tasks.preprocessing import Constants, Tensors
from tfmill.tasks.serving import Network, Request, Serving, Signature, plain, strings
from tfmill.tasks.transcription.layout import Clips, output_frames
from tfmill.tasks.transcription.preprocessing import spectrograms

_RAGGED = tf.RaggedTensorSpec([None], tf.float32, 0)
_SHORTEST = 0.1  # seconds that even an empty clip counts for


class Signatures(Serving[Clips]):
    def signatures(self, network: Network, constants: Constants, tuned: Tuned) -> dict[str, Signature]:
        rate = self.layout.rate

        def transcribe(waveform: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
            values, frames = spectrograms(audio_ops.in_range(waveform), lengths, rate, constants)
            logits = tf.debugging.check_numerics(tf.cast(network((values, frames)), tf.float32), "The model's output")
            return decode(logits, output_frames(frames), constants["alphabet"])

        def from_clips(to_waveform: Network, clips: Any, seconds: tf.Tensor) -> Tensors:
            def group(some: Any) -> tf.Tensor:
                ragged = tf.map_fn(to_waveform, some, fn_output_signature=_RAGGED, parallel_iterations=1)
                return transcribe(ragged.to_tensor(), tf.cast(ragged.row_lengths(), tf.int32))

            return _in_groups(group, clips, tf.reduce_max(seconds))

        def from_waveforms(waveform: tf.Tensor, lengths: tf.Tensor) -> Tensors:
            fits = (lengths >= 0) & (lengths <= tf.shape(waveform)[1])
            lengths = checked(lengths, fits, "Each of the lengths must be from 0 to the width of the waveform.")
            return _in_groups(lambda some: transcribe(*some), (waveform, lengths), tf.shape(waveform)[1] / rate)

        def from_files(audio_bytes: tf.Tensor) -> Tensors:
            def one(data: tf.Tensor) -> tf.Tensor:
                return audio_ops.resample(*audio_ops.decode_wav(data), rate)

            seconds = tf.map_fn(audio_ops.wav_seconds, audio_bytes, fn_output_signature=tf.float64)
            return from_clips(one, audio_bytes, seconds)

        def from_records(examples: tf.Tensor) -> Tensors:
            def one(record: Tensors) -> tf.Tensor:
                given_rate = tf.cast(record["sample_rate"], tf.int32)
                return audio_ops.resample(audio_ops.from_pcm(record["audio"]), given_rate, rate)

            single = tf.io.FixedLenFeature
            spec = {"audio": single([], tf.string), "sample_rate": single([], tf.int64, rate)}
            records = tf.io.parse_example(examples, spec)
            seconds = audio_ops.seconds(tf.strings.length(records["audio"]) // 2, records["sample_rate"])
            return from_clips(one, records, seconds)

        numbers = [tf.TensorSpec([None, None], tf.float32, "waveform"), tf.TensorSpec([None], tf.int32, "lengths")]
        return {
            "serving_default": Signature(from_files, strings("audio_bytes")),
            "tensor": Signature(from_waveforms, numbers),
            "examples": Signature(from_records, strings("examples")),
        }

    def requests(self, record: bytes) -> dict[str, Feed]:
        waveform, _ = self.layout.decode(record)
        return {
            "serving_default": {"audio_bytes": np.array([audio_codec.encode_wav(waveform, self.layout.rate)], object)},
            "tensor": {"waveform": waveform[None], "lengths": np.array([len(waveform)], np.int32)},
            "examples": {"examples": [record]},
        }

    def agree(self, one: Outputs, other: Outputs) -> bool:
        return bool(one["transcript"][0] == other["transcript"][0])

    def question(self, given: Given, out: Path | None) -> Request:
        samples = waveform_of(given, self.layout.rate)
        padded = np.pad(samples, (0, -len(samples) % self.layout.rate))  # to whole seconds, so that clips share a batch
        feed = {"waveform": padded[None], "lengths": np.array([len(samples)], np.int32)}
        return Request(feed, lambda outputs: plain(outputs)[0])


def _in_groups(transcribe: Network, clips: Any, longest: tf.Tensor) -> Tensors:
    """Clips are padded to the longest. A group of them then lasts no longer than one clip may."""
    transcripts = in_pieces(transcribe, clips, limits.CLIP_SECONDS / tf.maximum(longest, _SHORTEST), tf.string)
    return {"transcript": tf.ensure_shape(transcripts, [None])}


def decode(logits: tf.Tensor, lengths: tf.Tensor, alphabet: str) -> tf.Tensor:
    """Greedy CTC decoding: the best symbol of each frame, with repeats merged. The last symbol is the blank."""
    best = tf.argmax(logits, -1)
    is_new = best != tf.pad(best, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
    kept = is_new & tf.sequence_mask(lengths, tf.shape(best)[1])
    letters = tf.where(kept, tf.gather(tf.constant([*alphabet, ""]), best), "")
    return tf.strings.strip(tf.strings.regex_replace(tf.strings.reduce_join(letters, 1), " +", " "))
