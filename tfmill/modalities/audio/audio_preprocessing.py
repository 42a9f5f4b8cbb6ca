"""Transform for audio: log-mel spectrograms, which are normalized by band."""

import math
from typing import ClassVar

import tensorflow as tf

from tfmill.modalities.audio import audio_codec, audio_ops, padded_batching
from tfmill.modalities.audio.audio_spec import AudioSpec, VariableAudioSpec
from tfmill.modalities.constants import Constants
from tfmill.modalities.preprocessing import (
    USER_RESULT,
    FixedSizePreprocessing,
    Preprocessing,
    Tensors,
    moments,
    power_sums,
)
from tfmill.store.results import IN_FLOATS

_STEPS = 100  # log-mel values are summed as whole hundredths


class AudioPreprocessing(FixedSizePreprocessing[AudioSpec]):
    """The user's function and the analyzers get each window as an example."""

    def stored_values(self, stored: tf.Tensor) -> tf.Tensor:
        return audio_ops.split_each(audio_ops.from_pcm, stored, self.spec.length).values

    def analyze(self, inputs: Tensors) -> Constants:
        return _band_moments(_band_sums(_log_mel(self.after_user_function(inputs), self.spec)))

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        """A clip's spectrogram is flat: the values of each of its windows in turn."""
        of_windows = spectrograms(self.after_user_function(inputs), self.spec, constants)
        counts = audio_codec.window_count(tf.strings.length(inputs["audio"]) // 2, self.spec.length)
        lengths = tf.cast(counts, tf.int64) * math.prod(self.spec.shape)
        spectrogram = tf.RaggedTensor.from_row_lengths(tf.reshape(of_windows, [-1]), lengths)
        return {"spectrogram": spectrogram, "label": self.labels(inputs, constants)}

    def batches(self, records: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        """Whole clips, which are padded at their ends to the longest of their batch."""

        def waveforms_and_labels(batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parsed = self.parse(batch)
            most_bytes = tf.reduce_max(tf.strings.length(parsed["audio"])) if self.spec.whole else 2 * self.spec.length
            return audio_ops.from_pcm(parsed["audio"], most_bytes), self.label.decode(parsed[self.label.name])

        return records.batch(batch_size).map(waveforms_and_labels, num_parallel_calls=tf.data.AUTOTUNE)


class VariableAudioPreprocessing(Preprocessing[VariableAudioSpec]):
    SIZE_FEATURES: ClassVar = ("audio",)

    def decode(self, inputs: Tensors) -> tf.Tensor:
        return audio_ops.from_pcm(inputs["audio"])

    def analyze(self, inputs: Tensors) -> Constants:
        def sums_of(clip: tf.Tensor) -> tf.Tensor:
            return _band_sums(self._log_mel(clip)[None])[0]

        sums = tf.TensorSpec([3, audio_codec.BANDS], tf.int64)
        return _band_moments(tf.map_fn(sums_of, inputs.get(USER_RESULT, inputs["audio"]), fn_output_signature=sums))

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        def flat_spectrogram(clip: tf.Tensor) -> tf.Tensor:
            return tf.reshape(constants.normalize(self._log_mel(clip)), [-1])

        clips = inputs.get(USER_RESULT, inputs["audio"])
        spectrogram = tf.map_fn(flat_spectrogram, clips, fn_output_signature=tf.RaggedTensorSpec([None], tf.float32, 0))
        return {"spectrogram": spectrogram, "label": self.labels(inputs, constants)}

    def batches(self, records: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        def waveform_and_label(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parsed = self.parse(record)
            return audio_ops.from_pcm(parsed["audio"]), self.label.decode(parsed[self.label.name])

        examples = records.map(waveform_and_label, num_parallel_calls=tf.data.AUTOTUNE)
        return padded_batching.padded_batches(examples, batch_size, padded_batching.END_TOKEN, None)

    def _log_mel(self, clip: tf.Tensor) -> tf.Tensor:
        """Of a record's bytes, or of the waveform that the user's function made."""
        return audio_ops.log_mel(audio_ops.from_pcm(clip) if clip.dtype == tf.string else clip, self.spec.rate)


def spectrograms(waveforms: tf.Tensor, spec: AudioSpec, constants: Constants) -> tf.Tensor:
    """The normalized log-mel spectrograms of windows, in the spec's shape."""
    with tf.name_scope(IN_FLOATS):
        bands = _log_mel(waveforms, spec)
    return tf.reshape(constants.normalize(bands), [-1, *spec.shape])


def _log_mel(waveforms: tf.Tensor, spec: AudioSpec) -> tf.Tensor:
    return audio_ops.portable_log_mel(waveforms, spec.analysis_rate, spec.frames_averaged, spec.shape[1])


def _band_sums(log_mel: tf.Tensor) -> tf.Tensor:
    return power_sums(tf.round(log_mel * _STEPS))


def _band_moments(sums: tf.Tensor) -> Constants:
    in_steps = moments(sums)
    return Constants(in_steps.mean / _STEPS, in_steps.deviation / _STEPS)
