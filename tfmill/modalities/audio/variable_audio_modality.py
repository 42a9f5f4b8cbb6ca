"""Clips of any length as a network's input: as padded spectrograms with their lengths, or as they are."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.base import limits
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.audio import audio_codec, audio_ops, pauses
from tfmill.modalities.audio.audio_inputs import BaseAudioModality
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.modalities.audio.recordings import Segment
from tfmill.modalities.bounded_ops import checked, in_pieces
from tfmill.modalities.constants import Constants
from tfmill.modalities.modality import RawInput, TensorFunction, strings
from tfmill.store.results import IN_FLOATS

_SHORTEST_SECONDS = 0.1  # that even an empty clip counts for


class ClipsInput(NamedTuple):
    """What one signature takes, and how its clips are decoded.

    Attributes:
        specs: Of its inputs.
        parse: From those to a nest of tensors with a row for each clip, and the longest clip's seconds.
        decode: From one such row to a waveform.
    """

    specs: list[tf.TensorSpec]
    parse: Callable[..., tuple[Any, tf.Tensor]]
    decode: TensorFunction

    def in_groups(self, function: TensorFunction, dtype: tf.DType, *request: tf.Tensor) -> tf.Tensor:
        """Calls a function of ragged waveforms on a few clips at a time: padded, they last no longer than one may."""
        clips, longest_seconds = self.parse(*request)

        def one_group(group: Any) -> tf.Tensor:
            spec = tf.RaggedTensorSpec([None], tf.float32, 0)
            waveforms = tf.map_fn(self.decode, group, fn_output_signature=spec, parallel_iterations=1)
            return function(waveforms.with_flat_values(audio_ops.in_range(waveforms.flat_values)))

        return in_pieces(one_group, clips, limits.CLIP_SECONDS / tf.maximum(longest_seconds, _SHORTEST_SECONDS), dtype)


class VariableAudioModality(BaseAudioModality[VariableAudioSpec]):
    def requests(self, record: bytes) -> dict[str, Feed]:
        return super().requests(record) | {"tensor": _tensor_feed(self.spec.values(record))}

    def feed(self, raw: RawInput) -> feeds.Arrays:
        """One input as a request to the `tensor` signature."""
        return _tensor_feed(self.waveform_of(raw))

    def segments(self, raw: RawInput) -> Iterator[Segment]:
        return pauses.windows(self.blocks_of(raw), self.rate)

    def network_input(self, waveforms: tf.Tensor, constants: Constants) -> Any:
        """Of waveforms of one length that have been through the user's function."""
        if constants.is_raw:
            return waveforms
        lengths = tf.fill(tf.shape(waveforms)[:1], tf.shape(waveforms)[1])
        return self.spectrograms(waveforms, lengths, dataclasses.replace(constants, own_graph=None))

    def spectrograms(
        self, waveforms: tf.Tensor, lengths: tf.Tensor, constants: Constants
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """A padded batch's normalized log-mel spectrograms, zero past each clip's end, and each clip's frames."""

        def preprocess(clip: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            waveform, length = clip  # the user's function must not see the padding, which differs between batches
            return tf.concat([constants.preprocess(waveform[None, :length])[0], waveform[length:]], 0)

        if constants.own_graph:
            waveforms = tf.map_fn(preprocess, (waveforms, lengths), fn_output_signature=tf.float32)
            waveforms = tf.ensure_shape(waveforms, [None, None])
        with tf.name_scope(IN_FLOATS):
            lacking = tf.maximum(0, audio_codec.window(self.rate) - tf.shape(waveforms)[1])
            log_mel = audio_ops.portable_log_mel(tf.pad(waveforms, [[0, 0], [0, lacking]]), self.rate)
        frames = tf.maximum(audio_codec.frames(lengths, self.rate), 0)
        is_in_clip = tf.sequence_mask(frames, tf.shape(log_mel)[1], tf.float32)
        return constants.normalize(log_mel) * tf.expand_dims(is_in_clip, 2), frames

    def signature_inputs(self) -> dict[str, ClipsInput]:
        """The input of each of the three signatures."""

        def of_files(audio_bytes: tf.Tensor) -> tuple[Any, tf.Tensor]:
            seconds = tf.map_fn(audio_ops.wav_seconds, audio_bytes, fn_output_signature=tf.float64)
            return audio_bytes, tf.reduce_max(seconds)

        def of_waveforms(waveform: tf.Tensor, lengths: tf.Tensor) -> tuple[Any, tf.Tensor]:
            width = tf.shape(waveform)[1]
            refusal = "Each of the lengths must be from 0 to the width of the waveform."
            return (waveform, checked(lengths, (lengths >= 0) & (lengths <= width), refusal)), width / self.rate

        def of_records(examples: tf.Tensor) -> tuple[Any, tf.Tensor]:
            records = self.parse_records(examples)
            seconds = audio_ops.seconds(tf.strings.length(records["audio"]) // 2, records["sample_rate"])
            return records, tf.reduce_max(seconds)

        tensors = [tf.TensorSpec([None, None], tf.float32, "waveform"), tf.TensorSpec([None], tf.int32, "lengths")]
        return {
            "serving_default": ClipsInput([strings(self.spec.FILE_INPUT)], of_files, self.decode_file),
            "tensor": ClipsInput(tensors, of_waveforms, lambda clip: clip[0][: clip[1]]),
            "examples": ClipsInput([strings("examples")], of_records, self.decode_record),
        }


def _tensor_feed(waveform: audio_codec.Waveform) -> feeds.Arrays:
    return {"waveform": waveform[None], "lengths": np.array([len(waveform)], np.int32)}
