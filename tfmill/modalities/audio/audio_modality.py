"""Clips as a network's input. It sees the spectrogram of each window, as a grey image of frames by bands."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfmill.base import InputError, Unreadable
from tfmill.config.settings import Train
from tfmill.modalities import augmentation
from tfmill.modalities.audio import audio_augmentation, audio_ops, audio_saliency, recordings
from tfmill.modalities.audio.audio_inputs import BaseAudioModality
from tfmill.modalities.audio.audio_preprocessing import spectrograms
from tfmill.modalities.audio.audio_spec import AudioSpec
from tfmill.modalities.constants import Constants
from tfmill.modalities.modality import (
    FixedSizeModality,
    RawInput,
    RunSignature,
    Saliency,
    SignatureInput,
    TensorFunction,
    strings,
)
from tfmill.modalities.preprocessing import Tensors
from tfmill.modalities.windows import Values, Windows


class AudioModality(BaseAudioModality[AudioSpec], FixedSizeModality[AudioSpec]):
    @property
    def values_shape(self) -> tuple[int, ...]:
        return (self.spec.length,)

    @property
    def network_shape(self) -> tuple[int, int, int]:
        return self.spec.shape

    def parse(self, records: list[bytes]) -> Windows:
        clips = list(map(self.spec.windows, records))
        with tf.device("/CPU:0"):
            return Windows.from_counts(tf.constant(np.concatenate(clips)), tf.constant(list(map(len, clips))))

    def read(self, raw: RawInput) -> np.ndarray:
        waveform = self.waveform_of(raw)
        if not len(waveform):
            raise Unreadable("it holds no samples")
        return self.spec.fit(waveform)

    def network_input(self, values: Values, constants: Constants) -> Values:
        if isinstance(values, Windows):
            return values.map(lambda waveforms: self.network_input(waveforms, constants))
        waveforms = constants.preprocess(values)
        return waveforms if constants.is_raw else spectrograms(waveforms, self.spec, constants)

    def backbone_constants(self, constants: Constants) -> Constants:
        return constants.raw()

    def segments(self, raw: RawInput) -> Iterator[recordings.Segment]:
        return recordings.windows(self.blocks_of(raw), self.spec.length, self.rate)

    def saliency(self, model: RunSignature, values: np.ndarray, class_id: int, side: int = 0) -> Saliency:
        return audio_saliency.of_clip(model, values, class_id, self.spec)

    def augmenter(self, names: Sequence[str], constants: Constants) -> TensorFunction:
        of_waveforms = [name for name in names if name != audio_augmentation.MASK]
        augmentations = [augmentation.lookup(name, audio_augmentation.OF_WAVEFORMS) for name in of_waveforms]
        mask = audio_augmentation.mask_samples if constants.is_raw else audio_augmentation.mask

        def augment(waveforms: tf.Tensor, noise: tf.Tensor, size: tf.TensorShape) -> tf.Tensor:
            for function in augmentations:
                waveforms = function(waveforms, noise)
            inputs = self.network_input(waveforms, constants)
            return mask(inputs, noise) if audio_augmentation.MASK in names else inputs

        return augment

    def usual_augmentations(self, suggested: tuple[str, ...]) -> tuple[str, ...]:
        return ("shift", audio_augmentation.MASK) if "shift" in suggested else ()

    def check(self, settings: Train) -> None:
        if settings.flip:
            raise InputError("train.flip is for images, and this data is audio.")

    def signature_inputs(self) -> dict[str, SignatureInput]:
        def checked_file(content: tf.Tensor) -> tf.Tensor:
            with tf.control_dependencies([audio_ops.wav_seconds(content)]):  # before it takes any memory
                return self.decode_file(tf.identity(content))

        def checked_waveform(waveform: tf.Tensor) -> tf.Tensor:
            return audio_ops.resample(waveform, tf.constant(self.rate), self.rate)  # which holds it to the limit

        def from_files(audio_bytes: tf.Tensor) -> Windows:
            return self._split_each(checked_file, audio_bytes)

        def from_waveforms(waveform: tf.Tensor) -> Windows:
            return self._split_each(checked_waveform, waveform)

        def from_records(examples: tf.Tensor) -> Windows:
            return self._split_each(self.decode_record, self.parse_records(examples))

        return {
            "serving_default": SignatureInput(strings(self.spec.FILE_INPUT), from_files),
            "tensor": SignatureInput(tf.TensorSpec([None, None], tf.float32, self.TENSOR_NAME), from_waveforms),
            "examples": SignatureInput(strings("examples"), from_records),
        }

    def most_windows(self, signature: str, request: tf.Tensor) -> tf.Tensor:
        if signature == "tensor":
            seconds = tf.shape(request)[1:] / self.rate
        elif signature == "examples":
            records = self.parse_records(request)
            seconds = audio_ops.seconds(tf.strings.length(records["audio"]) // 2, records["sample_rate"])
        else:
            seconds = tf.map_fn(audio_ops.wav_seconds, request, fn_output_signature=tf.float64)
        return tf.maximum(tf.reduce_max(seconds) / self.spec.seconds, 1)

    def _split_each(self, to_waveform: TensorFunction, clips: tf.Tensor | Tensors) -> Windows:
        def as_stored(clip: tf.Tensor) -> tf.Tensor:
            waveform = audio_ops.in_range(to_waveform(clip))
            return waveform if self.spec.whole else audio_ops.fit(waveform, self.spec.length)

        return audio_ops.split_each(as_stored, clips, self.spec.length)
