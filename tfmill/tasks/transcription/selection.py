"""What the validation clips decide: whether beam search helps, and whether adapting a pretrained model did."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.base import counted
from tfmill.models.estimator import AnyData
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples
from tfmill.tasks.metrics import Columns
from tfmill.tasks.transcription import beam_search, metrics
from tfmill.tasks.transcription.decoding import Decoder
from tfmill.tasks.transcription.objective import Network, TranscriptionObjective

_PENALTIES = (10.0, 3.0, 30.0)  # for an unknown word; the usual one first
_STANDARD_ERRORS = 1.645  # of a gain that is significant at 5%, one-sided


class Outcome(NamedTuple):
    """How a network with a decoder did on the validation clips."""

    penalty: float  # 0 for greedy decoding
    columns: Columns

    @property
    def errors(self) -> np.ndarray:
        """Each clip's part in the sum of the two error rates."""
        parts = [self.columns[f"{name}_edits"] / self.columns[f"{name}_length"].sum() for name in ("cer", "wer")]
        return np.asarray(np.sum(parts, 0))

    def rate(self, name: str) -> float:
        return metrics.error_rate(name, self.columns)

    def clearly_beats(self, other: "Outcome") -> bool:
        """Significantly, and without a loss in either rate."""
        gains = other.errors - self.errors
        is_significant = gains.sum() > _STANDARD_ERRORS * gains.std() * len(gains) ** 0.5
        return bool(is_significant) and all(self.rate(name) <= other.rate(name) for name in ("cer", "wer"))


class Judge:
    """Tries networks and decoders on `data.validation`, with the vocabulary of the training transcripts alone."""

    def __init__(self, data: AnyData, objective: TranscriptionObjective) -> None:
        self._data = data
        self._objective = objective
        self._words = self._vocabulary([data.train])
        wanted = data.settings.beam_search
        self._penalties = _PENALTIES if self._words and wanted is not False else ()
        self._must_search = bool(wanted and self._words)
        if wanted and not self._words:
            data.runtime.note("train.beam_search does not apply, as no word is in two training transcripts.")

    def outcomes(self, network: Network) -> tuple[Outcome, Outcome]:
        """With greedy decoding, and with the best decoder that the recipe allows."""
        validation = self._data.validation
        assert validation
        penalties = (0.0, *self._penalties)
        decoders = [Decoder(self._objective.params.alphabet, self._words if each else "", each) for each in penalties]

        @tf.function(reduce_retracing=True, autograph=False)
        def transcribe(batch: dict[str, tf.Tensor]) -> tf.Tensor:
            logits, lengths = self._objective.logits(network, batch)
            return tf.stack([decoder.texts(decoder.paths(logits, lengths)) for decoder in decoders])

        texts = np.concatenate(list(map(transcribe, self._objective.batches(validation))), 1)
        references = validation.column("transcript").tolist()
        greedy, *searched = (
            Outcome(penalty, metrics.compare([text.decode() for text in row], references))
            for penalty, row in zip(penalties, texts, strict=True)
        )
        allowed = searched if self._must_search else [greedy, *searched]
        return greedy, min(allowed, key=lambda outcome: round(float(outcome.errors.sum()), 9))

    def against_untouched(self, untouched: Network, adapted: Outcome | None) -> Outcome:
        """The untouched model stays as it is, unless beam search or adapting is clearly better. It says which."""
        greedy, best = self.outcomes(untouched)
        kept = best if self._must_search or best.clearly_beats(greedy) else greedy
        note = f"Untouched, the pretrained model has a wer of {greedy.rate('wer'):.3f} on {self._clips}."
        if adapted:
            is_better = adapted.clearly_beats(greedy) and adapted.errors.sum() < kept.errors.sum()
            kept = adapted if is_better or self._data.settings.adapt else kept
            verdict = "which is kept" if kept is adapted else "which is no clear gain, so the adapter is left out"
            note += f" Adapted, it has {adapted.rate('wer'):.3f}, {verdict}."
        self._data.runtime.note(note)
        return kept

    def params(self, params: PostprocessParams, chosen: Outcome | None) -> PostprocessParams:
        """With the chosen decoder, which then knows the validation clips' words too. It says which that is."""
        penalty = chosen.penalty if chosen else self._must_search * _PENALTIES[0]
        if not penalty:
            if chosen and self._penalties:
                self._data.runtime.note(f"Decoding is greedy, as beam search did not help on {self._clips}.")
            return params
        words = self._vocabulary([self._data.train, self._data.validation])
        score = f", and has a wer of {chosen.rate('wer'):.3f} on {self._clips}" if chosen else ""
        self._data.runtime.note(f"Beam search prefers {counted(len(words.split(' ')), 'words')}{score}.")
        return params.replace(vocabulary=words, unknown_word_penalty=penalty)

    @property
    def _clips(self) -> str:
        return counted(len(self._data.validation or ()), "validation clips")

    def _vocabulary(self, splits: Sequence[Examples | None]) -> str:
        transcripts = (text for examples in splits if examples for text in examples.column("transcript").tolist())
        return " ".join(beam_search.vocabulary_of(transcripts, self._objective.params.alphabet))
