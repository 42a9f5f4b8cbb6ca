"""A speech recognizer as a graph: from waveforms, through windows and the decoder, to text and the words' times."""

import tensorflow as tf

from tfmill.modalities.audio import audio_codec, pauses
from tfmill.modalities.audio.variable_audio_modality import VariableAudioModality
from tfmill.modalities.modality import Signature
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.estimator import FittedModel
from tfmill.tasks.transcription.decoding import Decoder
from tfmill.tasks.transcription.metrics import UNTOUCHED

TIMED = "timed"  # the signature that takes what `tensor` does, and adds `word_times`


class Transcriber:
    """Each window goes through the network alone and at its own length, so no clip depends on the rest of its batch."""

    def __init__(self, fitted: FittedModel, modality: VariableAudioModality) -> None:
        self._fitted = fitted
        self._modality = modality
        self._decoder = Decoder.of(fitted.params)
        self._has_untouched = getattr(fitted.network, "has_head", False)
        self._symbols = self._decoder.blank + 1
        self._clip_logits = tf.function(
            self._logits_of_clip, [tf.TensorSpec([None])], autograph=not fitted.constants.is_raw
        )

    def signatures(self) -> dict[str, Signature]:
        inputs = self._modality.signature_inputs()

        def endpoint(name: str, outputs: list[str]) -> Signature:
            def function(*request: tf.Tensor) -> Tensors:
                texts = inputs[name].in_groups(lambda clips: self._texts(clips, len(outputs)), tf.string, *request)
                return dict(zip(outputs, tf.unstack(tf.ensure_shape(texts, [None, len(outputs)]), axis=1), strict=True))

            return Signature(function, inputs[name].specs)

        signatures = {name: endpoint(name, ["transcript"]) for name in inputs}
        if self._has_untouched:
            signatures["examples"] = endpoint("examples", ["transcript", UNTOUCHED])
        return signatures | {TIMED: Signature(self._timed, inputs["tensor"].specs)}

    def log_probabilities(self, waveforms: tf.Tensor) -> tf.Tensor:
        """Of a batch of windows of one length. This is what is exported."""
        return tf.nn.log_softmax(self._logits_of_windows(self._fitted.constants.preprocess(waveforms)))

    def _timed(self, waveform: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        frames = tf.shape(waveform)[1] // pauses.step(self._modality.rate) + 2

        def padded_paths(clips: tf.RaggedTensor) -> tf.Tensor:
            logits, counts = self._logits(clips)
            paths = self._decoder.paths(logits[..., : self._symbols], counts)
            return tf.pad(paths, [[0, 0], [0, frames]], constant_values=self._decoder.blank)[:, :frames]

        paths = self._modality.signature_inputs()["tensor"].in_groups(padded_paths, tf.int32, waveform, lengths)
        return timed_outputs(self._decoder, tf.ensure_shape(paths, [None, None]), self._modality.rate)

    def _texts(self, clips: tf.RaggedTensor, count: int) -> tf.Tensor:
        """A row for each clip: its transcript, and with a `count` of two, the untouched model's."""
        logits, frames = self._logits(clips)
        decoders = [self._decoder, Decoder(self._decoder.alphabet)][:count]
        parts = tf.split(logits, 1 + self._has_untouched, 2)
        texts = [decoder.texts(decoder.paths(part, frames)) for decoder, part in zip(decoders, parts, strict=False)]
        return tf.stack(texts, 1)

    def _logits(self, clips: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Padded by at least a frame, with each clip's number of frames."""
        spec = tf.RaggedTensorSpec([None, self._symbols * (1 + self._has_untouched)], tf.float32, 0)
        logits = tf.map_fn(self._clip_logits, clips, fn_output_signature=spec, parallel_iterations=1)
        return tf.pad(logits.to_tensor(), [[0, 0], [0, 1], [0, 0]]), tf.cast(logits.row_lengths(), tf.int32)

    def _logits_of_clip(self, waveform: tf.Tensor) -> tf.Tensor:
        """Those of its windows in turn. A window's last frame parts its words from the next one's."""
        rate = self._modality.rate
        options = {"with_untouched": True} if self._has_untouched else {}
        separator = tf.tile(self._decoder.certainly(self._decoder.separator), [1 + self._has_untouched])[None]

        def add_window(rest: tf.Tensor, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            length = pauses.first_window_length(rest, rate)
            logits = self._logits_of_windows(rest[None, :length], **options)[0]
            logits = tf.debugging.check_numerics(logits, "The model's output")
            count = length // pauses.step(rate)
            separated = tf.concat([logits[: count - 1], tf.tile(separator, [count, 1])], 0)[:count]
            return rest[length:], tf.concat(
                [done, tf.cond(length < tf.size(rest), lambda: separated, lambda: logits)], 0
            )

        _, logits = tf.while_loop(
            lambda rest, _: tf.size(rest) >= audio_codec.window(rate),
            add_window,
            (tf.reshape(self._fitted.constants.preprocess(waveform[None]), [-1]), separator[:0]),
            (tf.TensorShape([None]), tf.TensorShape([None, separator.shape[1]])),
            parallel_iterations=1,
        )
        return logits

    def _logits_of_windows(self, waveforms: tf.Tensor, **options: bool) -> tf.Tensor:
        inputs = self._modality.network_input(waveforms, self._fitted.constants)
        return tf.cast(self._fitted.infer(inputs, **options), tf.float32)


def timed_outputs(decoder: Decoder, paths: tf.Tensor, rate: int) -> Tensors:
    """`word_times` is batch x words x 2: each word's start and end in seconds, and zeros after a clip's last word."""
    word_times = tf.cast(decoder.word_frames(paths), tf.float32) * (pauses.step(rate) / rate)
    return {"transcript": decoder.texts(paths), "word_times": word_times}
