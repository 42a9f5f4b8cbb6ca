"""A clip as a model's input. The network sees its spectrogram, as a grey image of frames by bands."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.base import Unreadable
from tfmill.config import user_code
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities import blocks
from tfmill.modalities.audio import audio_codec, audio_ops
from tfmill.store.records import Examples
from tfmill.tasks import given
from tfmill.tasks.inputs import augment, facts, sound_augment
from tfmill.tasks.inputs.base import Entrance, Input
from tfmill.tasks.inputs.preprocessing import spectrograms
from tfmill.tasks.inputs.sounded import Sounded
from tfmill.tasks.preprocessing import Constants, Tensors, prepared


class Sound(Input[Sounded]):
    NAME: ClassVar = "waveform"
    DTYPE: ClassVar = tf.float32
    FILE_INPUT: ClassVar = "audio_bytes"
    SAMPLE_FILE: ClassVar = "clip.wav"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.layout.length,)

    def parse(self, records: list[bytes]) -> tf.Tensor:
        with tf.device("/CPU:0"):
            return tf.constant(np.stack(list(map(self.layout.waveform, records))))

    def for_network(self, values: tf.Tensor, constants: Constants) -> tf.Tensor:
        return spectrograms(prepared(values, constants), self.layout, constants)

    def augmenter(self, names: Sequence[str], constants: Constants) -> Callable[..., tf.Tensor]:
        augmentations = [
            augment.named(name) if user_code.is_reference(name) else sound_augment.OF_WAVEFORMS[name]
            for name in names
            if name != "mask"
        ]

        def augmented(waveforms: tf.Tensor, noise: tf.Tensor, size: tf.TensorShape) -> tf.Tensor:
            for augmentation in augmentations:
                waveforms = augmentation(waveforms, noise)
            seen = self.for_network(waveforms, constants)
            return sound_augment.mask(seen, noise) if "mask" in names else seen

        return augmented

    def usual_augmentations(self, suggested: tuple[str, ...]) -> tuple[str, ...]:
        return ("shift", "mask") if "shift" in suggested else ()

    def entrances(self) -> dict[str, Entrance]:
        rate, length, single = self.layout.rate, self.layout.length, tf.io.FixedLenFeature

        def each(to_clip: Callable[..., tuple[tf.Tensor, tf.Tensor]], clips: tf.Tensor | Tensors) -> tf.Tensor:
            def one(clip: tf.Tensor) -> tf.Tensor:
                return audio_ops.fit(audio_ops.in_range(audio_ops.resample(*to_clip(clip), rate)), length)

            return tf.map_fn(one, clips, fn_output_signature=tf.TensorSpec(self.shape), parallel_iterations=1)

        def from_files(audio_bytes: tf.Tensor) -> tf.Tensor:
            def checked(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                with tf.control_dependencies([audio_ops.wav_seconds(data)]):  # before it takes any memory
                    return audio_ops.decode_wav(tf.identity(data))

            return each(checked, audio_bytes)

        def from_waveforms(waveform: tf.Tensor) -> tf.Tensor:
            return each(lambda one: (one, tf.constant(rate)), waveform)

        def from_records(examples: tf.Tensor) -> tf.Tensor:
            spec = {"audio": single([], tf.string), "sample_rate": single([], tf.int64, rate)}
            records = tf.io.parse_example(examples, spec)
            return each(lambda one: (audio_ops.from_pcm(one["audio"]), tf.cast(one["sample_rate"], tf.int32)), records)

        return {
            "serving_default": Entrance(tf.TensorSpec([None], tf.string, self.FILE_INPUT), from_files),
            "tensor": Entrance(tf.TensorSpec([None, None], tf.float32, self.NAME), from_waveforms),
            "examples": Entrance(tf.TensorSpec([None], tf.string, "examples"), from_records),
        }

    def requests(self, record: bytes) -> dict[str, Feed]:
        waveform = self.layout.waveform(record)
        return {
            "serving_default": {
                self.FILE_INPUT: np.array([audio_codec.encode_wav(waveform, self.layout.rate)], object)
            },
            "tensor": {self.NAME: waveform[None]},
            "examples": {"examples": [record]},
        }

    def read(self, one: given.Given, /) -> np.ndarray:
        if not len(waveform := given.waveform(one, self.layout.rate)):
            raise Unreadable("it holds no samples")
        return audio_codec.fit(waveform, self.layout.length)

    def card(self, record: bytes, caption: list[str]) -> blocks.Card:
        return blocks.Card(caption, sound=blocks.sound(self.layout.waveform(record), self.layout.rate))

    def facts(self, examples: Examples) -> dict[str, Mapping[str, float]]:
        return facts.of_clips(examples)

    def blank(self, examples: Examples) -> list[str]:
        return facts.silent(examples)
