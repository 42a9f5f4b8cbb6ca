"""Scores a detector on whole held-out images while it trains, and chooses its threshold afterwards."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.estimator import AnyData, Validator
from tfmill.store.records import Examples
from tfmill.tasks.detection import decoding, heatmaps, losses, metrics, scores, target
from tfmill.tasks.detection.geometry import Detections
from tfmill.tasks.detection.heatmaps import DenseTargets
from tfmill.tasks.metrics import Columns

_Score = Callable[[Examples], tuple[float, Columns]]  # gives the loss and the per-example scores


class Validation:
    """Runs detectors on the examples of one data set.

    Args:
        data: The data set.
        most_candidates: For suppression.
        map_of: Gives the backbone's map of an image with its digest, or None to leave that to the detector.
    """

    def __init__(
        self, data: AnyData, most_candidates: int, map_of: Callable[[int, np.ndarray], np.ndarray | None]
    ) -> None:
        self._data = data
        self._most_candidates = most_candidates
        self._map_of = map_of

    def validator(self, network: keras.Model) -> Validator:
        score = self._scorer(network)

        def validate(examples: Examples) -> dict[str, float]:
            loss, columns = score(examples)
            return {"loss": loss, "map50": metrics.mean_ap(columns, thresholds=1), "map": metrics.mean_ap(columns)}

        return validate

    def best_threshold(self, network: keras.Model, examples: Examples) -> float:
        return scores.best_threshold(self._scorer(network)(examples)[1])

    def _scorer(self, network: keras.Model) -> _Score:
        spec = self._data.spec
        classes = len(spec.target.classes)
        height, width = (side + -side % CELL for side in spec.input.shape[:2])

        @tf.function(autograph=False)
        def run(values: tf.Tensor, targets: DenseTargets, features: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
            outputs = network(self._data.constants.normalize(values), features=features, saves_memory=True)
            rows = decoding.candidates(outputs, spec.input.shape, self._most_candidates, threshold=0)
            return losses.per_image(outputs, targets)[0], rows[0]

        def score(examples: Examples) -> tuple[float, Columns]:
            image_losses = []
            of_images = []
            frames = target.frames(examples, spec.input)
            for row, digest in enumerate(examples.column("digest").tolist()):
                (record,) = examples.read([row])
                objects = target.objects_in(record)
                values = np.asarray(self._data.constants.preprocess(spec.input.values(record)[None]))
                dense = heatmaps.encode(objects.within((0, 0, width, height)), (height, width), classes)
                features = None if network.flip_axes else self._map_of(digest, values[0])
                loss, rows = run(values, DenseTargets(*(part[None] for part in dense)), features)
                image_losses.append(float(loss))
                of_images.append(
                    scores.of_image(Detections.of_rows(rows.numpy()).within(frames[row]), objects, classes)
                )
            return float(np.mean(image_losses)), scores.joined(of_images)

        return score
