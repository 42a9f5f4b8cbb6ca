"""Clips of any length as a network's input. It sees a padded batch of spectrograms, and each one's length."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfmill.base import limits
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.audio import audio_codec, audio_ops
from tfmill.modalities.audio.audio_inputs import BaseAudioModality
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.modalities.bounded_ops import checked, in_pieces
from tfmill.modalities.constants import Constants
from tfmill.modalities.modality import RawInput, Signature, TensorFunction, strings
from tfmill.modalities.preprocessing import Tensors

_SHORTEST_SECONDS = 0.1  # that even an empty clip counts for


class VariableAudioModality(BaseAudioModality[VariableAudioSpec]):
    def requests(self, record: bytes) -> dict[str, Feed]:
        waveform = self.spec.values(record)
        return super().requests(record) | {"tensor": _tensor_feed(waveform, len(waveform))}

    def feed(self, raw: RawInput) -> feeds.Arrays:
        """One input as a request to the `tensor` signature, padded to whole seconds so that clips can share a batch."""
        waveform = self.waveform_of(raw)
        return _tensor_feed(np.pad(waveform, (0, -len(waveform) % self.rate)), len(waveform))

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
        lacking = tf.maximum(0, audio_codec.window(self.rate) - tf.shape(waveforms)[1])
        log_mel = audio_ops.log_mel(tf.pad(waveforms, [[0, 0], [0, lacking]]), self.rate)
        frames = tf.maximum(audio_codec.frames(lengths, self.rate), 0)
        is_in_clip = tf.sequence_mask(frames, tf.shape(log_mel)[1], tf.float32)
        return constants.normalize(log_mel) * is_in_clip[..., None], frames

    def signatures(self, output: str, predict: TensorFunction, constants: Constants) -> dict[str, Signature]:
        """The three signatures of a model that gives a text for each clip.

        Args:
            output: The name of the text.
            predict: Takes what `spectrograms` returns, and gives a string for each clip.
            constants: Transform's.
        """

        def from_padded(waveforms: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
            return predict(*self.spectrograms(audio_ops.in_range(waveforms), lengths, constants))

        def in_groups(function: TensorFunction, clips: Any, longest_seconds: tf.Tensor) -> Tensors:
            """Clips are padded to the longest. A group of them then lasts no longer than one clip may."""
            group_size = limits.CLIP_SECONDS / tf.maximum(longest_seconds, _SHORTEST_SECONDS)
            return {output: tf.ensure_shape(in_pieces(function, clips, group_size, tf.string), [None])}

        def from_encoded(decode: TensorFunction, clips: Any, seconds: tf.Tensor) -> Tensors:
            def one_group(group: Any) -> tf.Tensor:
                ragged = tf.RaggedTensorSpec([None], tf.float32, 0)
                waveforms = tf.map_fn(decode, group, fn_output_signature=ragged, parallel_iterations=1)
                return from_padded(waveforms.to_tensor(), tf.cast(waveforms.row_lengths(), tf.int32))

            return in_groups(one_group, clips, tf.reduce_max(seconds))

        def from_files(audio_bytes: tf.Tensor) -> Tensors:
            seconds = tf.map_fn(audio_ops.wav_seconds, audio_bytes, fn_output_signature=tf.float64)
            return from_encoded(self.decode_file, audio_bytes, seconds)

        def from_waveforms(waveform: tf.Tensor, lengths: tf.Tensor) -> Tensors:
            width = tf.shape(waveform)[1]
            refusal = "Each of the lengths must be from 0 to the width of the waveform."
            lengths = checked(lengths, (lengths >= 0) & (lengths <= width), refusal)
            return in_groups(lambda group: from_padded(*group), (waveform, lengths), width / self.rate)

        def from_records(examples: tf.Tensor) -> Tensors:
            records = self.parse_records(examples)
            seconds = audio_ops.seconds(tf.strings.length(records["audio"]) // 2, records["sample_rate"])
            return from_encoded(self.decode_record, records, seconds)

        tensors = [tf.TensorSpec([None, None], tf.float32, "waveform"), tf.TensorSpec([None], tf.int32, "lengths")]
        return {
            "serving_default": Signature(from_files, [strings(self.spec.FILE_INPUT)], autograph=True),
            "tensor": Signature(from_waveforms, tensors, autograph=True),
            "examples": Signature(from_records, [strings("examples")], autograph=True),
        }


def _tensor_feed(waveform: audio_codec.Waveform, length: int) -> feeds.Arrays:
    return {"waveform": waveform[None], "lengths": np.array([length], np.int32)}
