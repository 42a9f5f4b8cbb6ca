"""What a model says about one input."""

from collections.abc import Mapping
from typing import Any, TypedDict, cast

import numpy as np


class Detection(TypedDict):
    """One object that a detector has found."""

    label: str
    score: float
    box: list[float]  # left, top, right and bottom, in pixels of the upright original


class Word(TypedDict):
    """One word of a transcript, with its start and end in seconds."""

    word: str
    start: float
    end: float


class Prediction(TypedDict, total=False):
    """One entry of what `predict` returns, and of what `--json` prints. Each task fills in its own keys.

    Attributes:
        path: Of the input; None for one that was held in memory.
        id: What a record calls itself, in batch scoring.
        error: Why the input could not be used. Such an entry has none of the keys below.
        label: Classification: the predicted class.
        probability: Classification: that of the predicted class.
        unsure: Classification: whether two classes are close, or the input is unlike the training data.
        probabilities: Classification and multi-label: by name.
        labels: Multi-label: those that are predicted.
        value: Regression: in the unit of the training labels.
        transcript: Transcription.
        words: Transcription: those of the transcript, with their times.
        start: In seconds, if the prediction is for one window or word of a recording.
        end: Likewise.
        shares: Segmentation: each class's fraction of the pixels.
        mask: Segmentation: each pixel's class id, unless it went to a file.
        detections: Detection: the objects, the highest score first.
        height: Detection: of the upright original, if its boxes were drawn to a file.
        width: Likewise.
        anomalous: Anomaly detection: whether the image is flagged.
        score: Anomaly detection: how unusual it is. It is flagged if that is over 1.
        pixels: Restoration: the restored image, unless it went to a file.
        output: The file that a mask, a heat map, a restored image or an image with its boxes went to.
        out: The file that `explain` wrote.
        mask_bytes: Over HTTP, the mask as a PNG file.
        heat_map_bytes: Over HTTP, the heat map as a PNG file.
        image_bytes: Over HTTP, the restored image as a PNG file.
    """

    path: str | None
    id: str
    error: str
    label: str
    probability: float
    unsure: bool
    probabilities: dict[str, float]
    labels: list[str]
    value: float
    transcript: str
    words: list[Word]
    start: float
    end: float
    shares: dict[str, float]
    mask: np.ndarray
    detections: list[Detection]
    height: int
    width: int
    anomalous: bool
    score: float
    pixels: np.ndarray
    output: str
    out: str
    mask_bytes: dict[str, str]
    heat_map_bytes: dict[str, str]
    image_bytes: dict[str, str]


def by_row(outputs: Mapping[str, np.ndarray]) -> list[Prediction]:
    """A signature's outputs as a prediction for each example, under the outputs' own names and as Python's values."""
    rows = zip(*(values.tolist() for values in outputs.values()), strict=True)
    return [cast(Prediction, dict(zip(outputs, map(_decoded, row), strict=True))) for row in rows]


def _decoded(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value
