"""Writes an evaluation as the files that `tfma.load_eval_result` and `tfma.load_validation_result` read."""

import functools
import importlib.metadata
import math
import runpy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfmill.io import files, tfrecord
from tfmill.store.results import Evaluated
from tfmill.store.scores import Measured

_TFMA = "tensorflow_model_analysis"
SliceKey = tuple[str, str] | None  # a column and its value, or None for all examples


def write(scored: Evaluated, classes: tuple[str, Mapping[str, int]], data: Path, model: Path, folder: Path) -> None:
    """Writes TFMA's configuration, metrics and validation result. Each class is a slice too.

    Args:
        scored: The evaluation.
        classes: The feature that names the classes, and how many examples each class has.
        data: The records that were scored.
        model: The SavedModel.
        folder: Where the files go.
    """
    slices: list[tuple[SliceKey, Measured]] = [(None, scored)]
    slices += [((data_slice.column, data_slice.value), data_slice) for data_slice in scored.slices]
    slices += _class_slices(scored, *classes)
    columns = dict.fromkeys(key[0] for key, _ in slices if key)
    config = {
        "evalConfig": {"slicingSpecs": [{}, *({"featureKeys": [column]} for column in columns)]},
        "version": importlib.metadata.version(_TFMA),
        "dataLocation": str(data),
        "fileFormat": "tfrecords",
        "modelLocations": {"": str(model)},
    }
    files.write_json(folder / "eval_config.json", config)
    metrics = [_metrics_for_slice(key, scores) for key, scores in slices]
    _write_tfrecord(folder / "metrics-00000-of-00001.tfrecord", metrics)
    validation = _message_classes()["ValidationResult"](validation_ok=scored.blessed)
    _write_tfrecord(folder / "validations.tfrecord", [validation])


def _class_slices(scored: Evaluated, feature: str, counts: Mapping[str, int]) -> Iterator[tuple[SliceKey, Measured]]:
    by_class: dict[str, dict[str, float]] = defaultdict(dict)
    for name, value in scored.details.items():
        metric, _, class_name = name.partition(".")  # as in recall.cat
        by_class[class_name][metric] = value
    for class_name, count in counts.items():
        yield (feature, class_name), Measured(metrics=by_class[class_name], scored_examples=count)


def _metrics_for_slice(key: SliceKey, scores: Measured) -> Any:
    message = _message_classes()["MetricsForSlice"](slice_key={})
    if key:
        column, column_value = key
        message.slice_key.single_slice_keys.add(column=column, bytes_value=column_value.encode())
    for name, value in {"example_count": scores.scored_examples, **scores.metrics}.items():
        if math.isfinite(value):
            message.metric_keys_and_values.add(key={"name": name}, value={"double_value": {"value": value}})
    return message


def _write_tfrecord(file: Path, messages: list[Any]) -> None:
    file.write_bytes(b"".join(tfrecord.frame(message.SerializeToString()) for message in messages))


@functools.cache
def _message_classes() -> dict[str, Any]:
    """TFMA's protobuf classes, from their generated files alone: importing the package takes a second."""
    folder = importlib.metadata.distribution(_TFMA).locate_file(f"{_TFMA}/proto")
    classes: dict[str, Any] = {}
    for module in ("config", "metrics_for_slice", "validation_result"):
        classes |= runpy.run_path(f"{folder}/{module}_pb2.py")
    return classes
