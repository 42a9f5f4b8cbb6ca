"""Log-mel spectrograms normalized per band, and the alphabet."""

from typing import ClassVar

import tensorflow as tf

from tfmill.modalities.audio import audio_codec, audio_ops
from tfmill.tasks.preprocessing import (
    OWN,
    PREPARED,
    Constants,
    Preprocessing,
    Tensors,
    normalize,
    pixel_moments,
    pixel_sums,
    prepared,
)
from tfmill.tasks.transcription import batching
from tfmill.tasks.transcription.layout import Clips

END = -1  # pads labels
_STEPS = 100  # log-mel values are summed as whole hundredths


class Spectrograms(Preprocessing[Clips]):
    INPUT: ClassVar = "audio"
    SIZED_BY: ClassVar = ("audio",)

    def features(self) -> dict[str, tf.DType]:
        return {"audio": tf.string, "transcript": tf.string}

    def analyze(self, inputs: Tensors) -> Tensors:
        import tensorflow_transform as tft

        def sums(raw: tf.Tensor) -> tf.Tensor:
            return pixel_sums(tf.round(self._log_mel(raw) * _STEPS)[None])[0]

        each = tf.map_fn(
            sums,
            inputs.get(PREPARED, inputs["audio"]),
            fn_output_signature=tf.TensorSpec([3, audio_codec.BANDS], tf.int64),
        )
        # Counted as code points, since a vocabulary file cannot hold a space.
        codes = tf.strings.unicode_decode(inputs["transcript"], "UTF-8").flat_values
        file = tft.vocabulary(tf.strings.as_string(codes), vocab_filename="alphabet")
        known = tf.sort(tf.strings.to_number(tf.strings.split(tf.io.read_file(file)), tf.int32))
        moments = {name: value / _STEPS for name, value in pixel_moments(each).items()}
        return moments | {"alphabet": tf.strings.unicode_encode(tf.reshape(known, [1, -1]), "UTF-8")[0]}

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        def flat(raw: tf.Tensor) -> tf.Tensor:
            return tf.reshape(normalize(self._log_mel(raw), constants), [-1])

        ragged = tf.RaggedTensorSpec([None], tf.float32, 0)
        codes = tf.strings.unicode_decode(inputs["transcript"], "UTF-8")
        alphabet = tf.strings.unicode_decode(tf.reshape(constants["alphabet"], []), "UTF-8")
        matches = codes.flat_values[:, None] == alphabet
        ids = tf.where(tf.reduce_any(matches, 1), tf.argmax(matches, 1), tf.size(alphabet, tf.int64))
        return {
            "spectrogram": tf.map_fn(flat, inputs.get(PREPARED, inputs["audio"]), fn_output_signature=ragged),
            "label": codes.with_flat_values(tf.reshape(ids, [-1])),
        }

    def decoded(self, inputs: Tensors) -> tf.Tensor:
        return audio_ops.from_pcm(inputs["audio"])

    def rescaled(self, result: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
        return result  # the bands' moments are taken after it

    def batched(self, serialized: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        def pair(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parsed = self.parse(record)
            return audio_ops.from_pcm(parsed["audio"]), tf.strings.unicode_decode(parsed["transcript"], "UTF-8")

        return batching.padded_batches(serialized.map(pair, num_parallel_calls=tf.data.AUTOTUNE), batch_size, END, None)

    def _log_mel(self, raw: tf.Tensor) -> tf.Tensor:
        """Of a record's bytes, or of the waveform that the user's function made."""
        return audio_ops.log_mel(audio_ops.from_pcm(raw) if raw.dtype == tf.string else raw, self.layout.rate)


def spectrograms(
    waveforms: tf.Tensor, lengths: tf.Tensor, rate: int, constants: Constants
) -> tuple[tf.Tensor, tf.Tensor]:
    """A padded batch's spectrograms, zero past each clip's end, and how many frames each clip has."""

    def own(clip: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:  # without the padding, which differs between batches
        waveform, length = clip
        return tf.concat([prepared(waveform[None, :length], constants)[0], waveform[length:]], 0)

    if OWN in constants:
        waveforms = tf.ensure_shape(tf.map_fn(own, (waveforms, lengths), fn_output_signature=tf.float32), [None, None])
    long_enough = tf.pad(waveforms, [[0, 0], [0, tf.maximum(0, audio_codec.window(rate) - tf.shape(waveforms)[1])]])
    values = normalize(audio_ops.log_mel(long_enough, rate), constants)
    frames = tf.maximum(audio_codec.frames(lengths, rate), 0)
    return values * tf.sequence_mask(frames, tf.shape(values)[1], tf.float32)[..., None], frames
