"""Fits a memory bank and its threshold. No step is taken, and no defect is seen."""

import math
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.base import InputError, counted, events, short_list, threads
from tfmill.config.choices import PRETRAINED
from tfmill.data.formats.defect_labels import GOOD
from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.dense import frozen_backbone
from tfmill.models.dense.frozen_backbone import FrozenBackbone
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.transfer import BackboneBody
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples
from tfmill.store.results import LabelIssue, LabelIssues
from tfmill.tasks.anomaly import calibration, memory_bank, network
from tfmill.tasks.anomaly.memory_bank import OwnedBank, Screening
from tfmill.tasks.anomaly.model import AnomalyModel
from tfmill.tasks.anomaly.network import PatchMemory
from tfmill.tasks.anomaly.target import FEWEST_GOOD


class Preset(NamedTuple):
    patches: int  # in the bank
    cells: int  # in the images that are used


PRESETS = {"quick": Preset(2**11, 2**17), "standard": Preset(2**13, 2**21), "best": Preset(2**15, 2**23)}
_FEWEST_USED = 32  # images, however large
_CELLS_AT_ONCE = 2**13
_LEAST_WEIGHT = 1e-12  # of a patch that others repeat exactly


class AnomalyEstimator:
    def fit(self, data: AnyData) -> FittedModel:
        _note_unused_settings(data)
        extractor = frozen_backbone.tile_extractor(data) if data.settings.model_choice == PRETRAINED else None
        examples, groups, features = _used_images(data, extractor)
        random = np.random.default_rng(data.settings.seed)
        screening = Screening(features, groups, random)
        unusualness = _each("Screening", screening.distances, features, groups, np.arange(len(examples)))
        doubtful = calibration.outliers(memory_bank.scores_of(unusualness))

        # Unusual patches are drawn more often, or a plain background would fill the bank.
        weights = np.maximum(unusualness, _LEAST_WEIGHT)
        weights[doubtful] = 0
        owned = OwnedBank.drawn(features, groups, weights, PRESETS[data.settings.preset].patches, random)
        scored = np.flatnonzero([owned.has_others(group) for group in groups])
        scores = memory_bank.scores_of(_each("Calibrating", owned.distances, features, groups, scored))
        suspects = scored[calibration.outliers(scores)]
        bank = owned.without(suspects)
        false_alarms = data.settings.false_alarms
        threshold = calibration.threshold(scores, groups[scored], false_alarms)

        data.runtime.note(
            f"The threshold is set for {100 * false_alarms:g}% false alarms, from {len(scored):,} good images. "
            "Each was scored without its own patches and those of its near-duplicates."
        )
        if len(suspects):
            names = short_list(examples.column("source")[suspects].tolist(), 8)
            data.runtime.note(f"{counted(len(suspects), 'good images are')} suspect, and not in the bank: {names}.")
        features_from = f"{data.settings.model}, pretrained" if extractor else "pixels"
        return FittedModel(
            f"{features_from}, with a bank of {len(bank.offsets):,} good patches",
            PatchMemory(bank, threshold, BackboneBody(extractor, data.constants) if extractor else None),
            data.constants,
            PostprocessParams(weights_only=True, false_alarms=false_alarms),
            label_issues=_as_issues(examples.take(suspects)),
        )


def _used_images(data: AnyData, extractor: FeatureExtractor | None) -> tuple[Examples, np.ndarray, np.ndarray]:
    """The examples that the preset and the time allow, their groups, and their features: images x cells x depth."""
    height, width, _ = data.spec.input.shape
    most = max(_FEWEST_USED, PRESETS[data.settings.preset].cells * CELL**2 // (height * width))
    distinct = np.sort(np.unique(data.train.column("digest"), return_index=True)[1])
    features = _features(data, data.train.take(distinct[:most]), extractor)  # they are in the order of a hash
    used = distinct[: len(features)]
    if len(used) < len(distinct):
        remedy = "more train.minutes" if len(used) < min(most, len(distinct)) else "a larger preset"
        data.runtime.note(f"Only {len(used):,} of the {len(distinct):,} good images are used; more need {remedy}.")
    groups = np.unique(data.groups()[used], return_inverse=True)[1]
    if groups.max() < FEWEST_GOOD - 1:
        data.runtime.note("The good images are nearly all of one group, so new parts may raise more false alarms.")
        groups = np.arange(len(used))
    return data.train.take(used), groups, features


def _features(data: AnyData, examples: Examples, extractor: FeatureExtractor | None) -> np.ndarray:
    """Of as many of the first examples as half of the time allows, in a temporary file."""
    reserve = data.runtime.seconds_left() / 2
    count = 0
    with tempfile.TemporaryFile() as file, events.listener().progress("Good patches", len(examples)) as advance:
        for features in _feature_batches(data, examples, extractor):
            features.astype(np.float16).tofile(file)
            count += len(features)
            advance(len(features))
            if count >= FEWEST_GOOD and data.runtime.seconds_left() < reserve:
                break
        file.flush()
        return np.memmap(file, np.float16, "r").reshape(count, -1, features.shape[-1])


def _feature_batches(data: AnyData, examples: Examples, extractor: FeatureExtractor | None) -> Iterator[np.ndarray]:
    backbone = extractor and FrozenBackbone(data, extractor, AnomalyModel.LOWEST_PRECISION)

    def values_of(batch: Examples) -> np.ndarray:
        return np.asarray(data.constants.preprocess(tf.cast(data.modality.parse(batch.read()), tf.float32)))

    batches = examples.batches(max(2, _CELLS_AT_ONCE * CELL**2 // math.prod(data.spec.input.shape[:2])), 2**27)
    with ThreadPoolExecutor(1) as pool:
        for values in threads.bounded_map(pool, values_of, batches, 1):
            if backbone and extractor:
                yield np.asarray(network.of_maps(backbone.of_images(values), extractor.backbone.stage_depths))
            else:
                yield np.asarray(network.of_pixels(data.constants.normalize(values)))


def _each(
    label: str,
    distances: Callable[[np.ndarray, int], np.ndarray],
    features: np.ndarray,
    groups: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    found = []
    with events.listener().progress(label, len(rows)) as advance:
        for row in rows:
            found.append(distances(np.asarray(features[row], np.float32), groups[row]))
            advance(1)
    return np.stack(found)


def _as_issues(suspects: Examples) -> LabelIssues:
    digests = suspects.column("digest").tolist()
    return LabelIssues(suspects=[LabelIssue(digest=digest, label=GOOD, suggested="a defect") for digest in digests])


def _note_unused_settings(data: AnyData) -> None:
    if data.settings.freeze is False:
        raise InputError("For anomaly detection the pretrained model stays frozen, so train.freeze cannot be false.")
    if keys := data.settings.gradient_descent_keys():
        data.runtime.note(f"No training step is taken, so these have no effect: {', '.join(keys)}.")
