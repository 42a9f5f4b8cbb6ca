"""Fits a speech recognizer: from scratch, or by adapting a pretrained backbone, and then chooses its decoder."""

import dataclasses
import functools
from collections import Counter

import numpy as np

from tfmill.base import InputError
from tfmill.config.choices import PRETRAINED
from tfmill.modalities.audio import audio_augmentation
from tfmill.models.backbones.audio_backbone import AudioBackbone
from tfmill.models.candidates import Trial
from tfmill.models.estimator import AnyData, FittedModel, Runtime
from tfmill.models.feature_extractor import FeatureExtractor, load_backbone, quantization_params
from tfmill.models.frame_features import FrameFeatures
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.muon import MuonForSequences
from tfmill.models.transfer import BackboneBody
from tfmill.store.records import Examples
from tfmill.tasks.transcription import networks, training_clips
from tfmill.tasks.transcription.adapter import Adapter, PretrainedRecognizer
from tfmill.tasks.transcription.objective import OnFrozenFrames, OnSpectrograms
from tfmill.tasks.transcription.pretrained_head import PretrainedHead
from tfmill.tasks.transcription.selection import Judge

_MOST_HOURS = (1, 4, 20)  # by preset: of speech that is adapted to; wav2vec2's features take 0.55 GB an hour
_VALIDATED_SECONDS = 1800
_GOOD_ENOUGH = 0.995  # of the characters, from which no other encoder is tried
_SECONDS_PER_BATCH = 48
_DILATIONS = (1, 2, 4)  # together they see 0.6 seconds
_TIME_FOR_STEPS = 0.4  # the fraction of train.minutes that feature extraction leaves


class TranscriptionEstimator:
    """It is a `Candidate` too, by which `auto` measures pretrained encoders against each other."""

    def fit(self, data: AnyData) -> FittedModel:
        if data.validation:
            data = dataclasses.replace(data, validation=training_clips.at_most(data.validation, _VALIDATED_SECONDS))
        if data.settings.model_choice != PRETRAINED:
            return _from_scratch(data)
        return _Adaptation(data).fit(data)

    def try_briefly(self, data: AnyData, runtime: Runtime) -> Trial:
        """It makes no trial: a brief one only tells which encoder is the first to write anything but blanks."""
        return Trial(None, 0, _GOOD_ENOUGH)


def _from_scratch(data: AnyData) -> FittedModel:
    if data.settings.adapt is not None:
        data.runtime.note("train.adapt does not apply, as this model is not pretrained.")
    config = networks.configure(data).overridden_by(data.settings)
    separator = " " if " " in config.params.alphabet else ""
    train = training_clips.with_silences(data.train, separator, training_clips.FROM_SCRATCH)
    objective = OnSpectrograms(dataclasses.replace(data, train=train), config)
    fitted = data.runtime.descend(config, objective)
    if not data.runtime.is_final:
        return fitted
    judge = Judge(data, objective)
    chosen = judge.outcomes(fitted.network)[1] if data.validation else None
    return dataclasses.replace(fitted, params=judge.params(fitted.params, chosen))


class _Adaptation:
    """One frozen backbone, with its features of the user's clips."""

    def __init__(self, data: AnyData) -> None:
        if data.settings.freeze is False:
            raise InputError(
                "A speech model's backbone is not fine-tuned. Leave train.freeze out: an adapter is trained."
            )
        backbone = load_backbone(data)
        assert isinstance(backbone, AudioBackbone)
        characters = Counter("".join(data.train.column("transcript")))
        self._head = PretrainedHead.for_transcripts(backbone.head, characters)
        self._separator = training_clips.separator_for(data.train)
        self._alphabet = self._head.alphabet if self._head else "".join(sorted({*characters, *self._separator}))
        self._extractor = FeatureExtractor(backbone, (None,), backbone.size, dense=True)
        self._features = FrameFeatures(data, self._extractor)

    def fit(self, data: AnyData) -> FittedModel:
        assert data.validation
        self._features.extract(data.validation)
        if data.settings.adapt is False:
            return self._untouched(data)
        objective = self._objective(dataclasses.replace(data, train=self._extract_training(data)))
        fitted = data.runtime.descend(objective.config, objective)
        if not data.runtime.is_final:
            return fitted
        judge = Judge(data, objective)
        _, chosen = adapted = judge.outcomes(fitted.network.adapter)
        if self._head:
            chosen = judge.against_untouched(objective.untouched, chosen)
        if chosen is not adapted[1]:
            fitted = dataclasses.replace(fitted, network=self._recognizer(data, None))
        return dataclasses.replace(fitted, params=judge.params(fitted.params, chosen), score=1 - chosen.rate("cer"))

    def _untouched(self, data: AnyData) -> FittedModel:
        if not self._head:
            problem = (
                f"{data.settings.model} has no CTC head for the script of these transcripts, so it must be adapted."
            )
            raise InputError(problem, "Leave train.adapt out.")
        objective = self._objective(data)
        judge = Judge(data, objective)
        params = judge.params(objective.params, judge.against_untouched(objective.untouched, None))
        validate = objective.validator(objective.untouched)
        return FittedModel(objective.config.title, self._recognizer(data, None), data.constants.raw(), params, validate)

    def _extract_training(self, data: AnyData) -> Examples:
        reserve = _TIME_FOR_STEPS * data.runtime.seconds_left()
        affordable = training_clips.at_most(data.train, 3600 * data.by_preset(*_MOST_HOURS))
        has_time = (lambda: data.runtime.seconds_left() >= reserve) if data.settings.minutes else None
        wanted = training_clips.with_silences(affordable, self._separator, training_clips.FOR_AN_ADAPTER)
        train = self._features.extract(wanted, has_time)
        heard = int(np.isin(affordable.column("digest"), train.column("digest")).sum())
        if heard < len(data.train):
            reason = "for lack of train.minutes" if heard < len(affordable) else "which is the preset's budget"
            data.runtime.note(f"The adapter hears {heard:,} of the {len(data.train):,} clips, {reason}.")
        return train

    def _objective(self, data: AnyData) -> OnFrozenFrames:
        assert self._extractor.map_shape
        width = data.by_preset(192, 192, 256)
        dilations = _DILATIONS * data.by_preset(1, 1, 2)
        config = ModelConfig(
            f"{data.settings.model}, pretrained",
            functools.partial(Adapter, self._extractor.map_shape[-1], width, dilations, len(self._alphabet) + 1),
            epochs=data.by_preset(4, 12, 24),
            batch_size=_batch_size(data),
            optimizer=MuonForSequences,
            learning_rate=6e-3,
            augment=(audio_augmentation.MASK,),
            mixed_precision=False,
            params=quantization_params(self._extractor.backbone).replace(alphabet=self._alphabet),
            assemble=functools.partial(self._recognizer, data),
        ).overridden_by(data.settings)
        return OnFrozenFrames(
            dataclasses.replace(data, constants=data.constants.raw()), config, self._features, self._head
        )

    def _recognizer(self, data: AnyData, adapter: Adapter | None) -> PretrainedRecognizer:
        body = BackboneBody(self._extractor, data.constants.raw())
        body.trainable = False
        return PretrainedRecognizer(adapter, body, self._head, len(self._alphabet) + 1)


def _batch_size(data: AnyData) -> int:
    return data.batch_size(int(np.clip(_SECONDS_PER_BATCH / data.train.column("seconds").mean(), 4, 32)))
