"""Transfer learning: a linear probe, and then fine-tuning if it promises to help (LP-FT; Kumar et al., 2022)."""

import dataclasses
import math

import keras
import numpy as np

from tfmill.models.candidates import Trial
from tfmill.models.estimator import AnyData, Runtime
from tfmill.models.feature_extractor import FeatureExtractor, load_backbone
from tfmill.models.gradient_descent import GradientDescent, MakeObjective, ModelConfig
from tfmill.models.linear_probe import LinearProbe, Probe, TransferModel
from tfmill.models.network_runner import NetworkRunner
from tfmill.models.transfer import BackboneBody, TransferNetwork

GOOD_SCORE = 0.9  # from which no fine-tuning is tried unasked
_AFFORDABLE_PIXELS = (0, 4e7, 2e8)  # by preset: how many a CPU goes through on a trial that nobody asked for
_FEWEST_GROUPS = 100  # of which a fifth must tell whether it helped
_PIXELS_PER_STEP = 2**20  # a step keeps every layer's output


@dataclasses.dataclass(frozen=True)
class ProbeThenFineTune:
    """The estimator for a pretrained `train.model`.

    Fine-tuning leaves out the probe's first fold. Unless the recipe decides with `train.freeze`, its result is kept
    only if it beats the probe on that fold by more than a standard error.
    """

    probe: LinearProbe
    objective: MakeObjective

    def fit(self, data: AnyData) -> TransferModel:
        frozen = self.probe.fit(data)
        config = _configure(data, frozen)
        settings = data.settings
        might_help = settings.freeze is None and frozen.probe.score < GOOD_SCORE
        obstacle = _obstacle(data, frozen.probe, config) if might_help else ""
        if settings.freeze is False or settings.gradient_descent_keys() or (might_help and not obstacle):
            return self._fine_tune(data, frozen, config)
        reason = f", as {obstacle} (train.freeze=false overrules that)" if obstacle else ""
        data.runtime.note(f"The backbone stays frozen{reason}.")
        return frozen

    def try_briefly(self, data: AnyData, runtime: Runtime) -> Trial:
        return self.probe.try_briefly(data, runtime)

    def _fine_tune(self, data: AnyData, frozen: TransferModel, config: ModelConfig) -> TransferModel:
        probe = frozen.probe
        in_first_fold = np.flatnonzero(probe.labels.folds == 0)
        first_fold = probe.examples.take(in_first_fold)
        groups = data.groups()
        is_held_out = np.isin(groups, groups[probe.rows[in_first_fold]])  # with near-duplicates outside the sample
        train, validation = data.train.where(~is_held_out), data.validation or first_fold
        rest = dataclasses.replace(data, train=train, validation=validation, constants=frozen.constants)
        trained = GradientDescent(lambda _: config, self.objective).fit(rest)
        frozen = dataclasses.replace(frozen, trained_on=rest.train)
        tuned = dataclasses.replace(frozen, network=trained.network, validate=trained.validate, is_frozen=False)
        if not data.runtime.is_final:
            return tuned

        labels = probe.labels.take(in_first_fold)
        tuned = dataclasses.replace(tuned, held_out=NetworkRunner(tuned, data.modality)(first_fold, labels.labels))
        if data.settings.freeze is not None:
            return tuned
        gain, error = labels.gain(tuned.held_out.logits, probe.logits[in_first_fold])
        outcome = "it is kept" if gain > error else "the backbone stays frozen (train.freeze=false overrules that)"
        data.runtime.note(f"Fine-tuning changed the validation score by {gain:+.3f} (±{error:.3f}), so {outcome}.")
        if gain > error:
            return tuned
        selection = frozen.selection.replace(rejected_fine_tuning=True) if frozen.selection else None
        return dataclasses.replace(frozen, selection=selection)


def _configure(data: AnyData, frozen: TransferModel) -> ModelConfig:
    probe = frozen.probe

    def build() -> keras.Model:
        extractor = FeatureExtractor(load_backbone(data), data.modality.values_shape, probe.view.size)
        body = BackboneBody(extractor, frozen.constants)
        network = TransferNetwork(body, probe.head.without_first_fold, probe.view.spots)
        network.body.trainable = not data.settings.freeze
        return network

    batch_size = data.batch_size(min(32, max(4, _PIXELS_PER_STEP // frozen.backbone_pixels)))
    return ModelConfig(
        frozen.title,
        build,
        data.epochs(data.by_preset(1, 3, 10), batch_size, data.by_preset(10, 40, 120)),
        batch_size,
        learning_rate=probe.extractor.backbone.fine_tuning_rate,
        augment=("flip", "shift"),
        mixed_precision=not data.settings.model_folder,  # a SavedModel's types are fixed
        params=frozen.params,
        view=probe.view,
        test_time_augmentations=frozenset(),  # a second view would make serving too slow
        pooling=frozen.pooling,
    )


def _obstacle(data: AnyData, probe: Probe, config: ModelConfig) -> str:
    """Why no fine-tuning is tried unasked, if anything speaks against it."""
    windows = data.spec.input.mean_windows(data.train)
    pixels = 0.8 * len(data.train) * config.epochs * math.prod(probe.view.size) * windows
    if data.settings.preset == "quick":
        return "the quick preset tries no fine-tuning"
    if data.resolved.selection and data.resolved.selection.rejected_fine_tuning:
        return "fine-tuning did not help the served model, and the data has hardly changed"
    if probe.labels.groups.max() < _FEWEST_GROUPS:
        return f"judging fine-tuning takes over {_FEWEST_GROUPS} unrelated training {data.spec.input.NOUN}"
    if data.runtime.device == "CPU" and pixels > data.by_preset(*_AFFORDABLE_PIXELS):
        return "fine-tuning would take long on a CPU"
    if data.runtime.seconds_left() <= 0:
        return "train.minutes is used up"
    return ""
