"""Fits a speech recognizer: from scratch, or by adapting a pretrained backbone, and then chooses its decoder."""

import dataclasses
import functools
from collections import Counter

import keras
import numpy as np

from tfmill.base import InputError, events
from tfmill.config.choices import PRETRAINED
from tfmill.modalities.audio import audio_augmentation
from tfmill.models.backbones.audio_backbone import AudioBackbone
from tfmill.models.candidates import Trial, gain_from_data, with_fewer_errors
from tfmill.models.estimator import AnyData, FittedModel, Runtime
from tfmill.models.feature_extractor import FeatureExtractor, load_backbone, quantization_params
from tfmill.models.frame_features import FrameFeatures
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.transfer import BackboneBody
from tfmill.store.records import Examples
from tfmill.tasks.transcription import networks
from tfmill.tasks.transcription.adapter import Adapter, PretrainedRecognizer
from tfmill.tasks.transcription.objective import OnFrozenFrames, OnSpectrograms
from tfmill.tasks.transcription.pretrained_head import PretrainedHead
from tfmill.tasks.transcription.selection import Judge

_MOST_HOURS = (1, 4, 20)  # by preset: of speech that is adapted to; wav2vec2's features take 0.55 GB an hour
_VALIDATED_SECONDS = 1800
_TRIAL_SECONDS = 400
_TRIAL_STEPS = 120
_GAIN_FROM_STEPS = 1.5  # how many times smaller the odds of an error get after a trial, on the same data
_SECONDS_PER_BATCH = 48
_DILATIONS = (1, 2, 4)  # together they see 0.6 seconds
_TIME_FOR_STEPS = 0.4  # the fraction of train.minutes that feature extraction leaves


class TranscriptionEstimator:
    """It is a `Candidate` too, by which `auto` measures pretrained encoders against each other."""

    def __init__(self) -> None:
        self._adaptations: dict[str, _Adaptation] = {}  # by `train.model`, from a trial until the full training

    def fit(self, data: AnyData) -> FittedModel:
        if data.validation:
            data = dataclasses.replace(data, validation=_at_most(data.validation, _VALIDATED_SECONDS))
        if data.settings.model_choice != PRETRAINED:
            return _from_scratch(data)
        return (self._adaptations.pop(str(data.settings.model), None) or _Adaptation(data)).fit(data)

    def try_briefly(self, data: AnyData, runtime: Runtime) -> Trial:
        """The features that it extracts are cached, and the full training starts with them."""
        adaptation = self._adaptations[str(data.settings.model)] = _Adaptation(data)
        return adaptation.try_briefly(data, runtime)


def _from_scratch(data: AnyData) -> FittedModel:
    if data.settings.adapt is not None:
        data.runtime.note("train.adapt does not apply, as this model is not pretrained.")
    config = networks.configure(data).overridden_by(data.settings)
    objective = OnSpectrograms(data, config)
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
        self._alphabet = self._head.alphabet if self._head else "".join(sorted(characters))
        self._extractor = FeatureExtractor(backbone, (None,), backbone.size, dense=True)
        self._features = FrameFeatures(data, self._extractor)

    def try_briefly(self, data: AnyData, runtime: Runtime) -> Trial:
        assert data.validation
        sample = self._features.extract(_at_most(data.train, _TRIAL_SECONDS))
        validation = self._features.extract(_at_most(data.validation, _TRIAL_SECONDS / 2))
        # As one long epoch, since each epoch's end takes time.
        repeated = sample.take(np.resize(np.arange(len(sample)), _TRIAL_STEPS * _batch_size(data)))
        settings = dataclasses.replace(data.settings, preset="quick", epochs=1, callbacks=())
        brief = dataclasses.replace(data, train=repeated, validation=validation, settings=settings, runtime=runtime)
        with events.listener().progress("Trying an adapter", None), events.listening(events.Listener()):
            objective = self._objective(brief)
            validate = runtime.descend(objective.config, objective).validate
        assert validate
        score = max(0.0, 1 - validate(validation)["cer"])
        factor = _GAIN_FROM_STEPS * gain_from_data(len(sample), len(_within_budget(data)))
        return Trial(score, len(sample), with_fewer_errors(score, factor))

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
        affordable = _within_budget(data)
        has_time = (lambda: data.runtime.seconds_left() >= reserve) if data.settings.minutes else None
        train = self._features.extract(affordable, has_time)
        if len(train) < len(data.train):
            reason = "for lack of train.minutes" if len(train) < len(affordable) else "which is the preset's budget"
            data.runtime.note(f"The adapter hears {len(train):,} of the {len(data.train):,} clips, {reason}.")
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
            optimizer=lambda: keras.optimizers.AdamW(weight_decay=0.1, global_clipnorm=1.0),
            learning_rate=2e-3,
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


def _within_budget(data: AnyData) -> Examples:
    return _at_most(data.train, 3600 * data.by_preset(*_MOST_HOURS))


def _at_most(examples: Examples, seconds: float) -> Examples:
    """The first by content hash, which are as good as random. They stay nearly the same when clips are added."""
    rows = np.argsort(examples.column("digest"), kind="stable")
    return examples.take(rows[: max(1, np.searchsorted(np.cumsum(examples.column("seconds")[rows]), seconds))])
