"""An evaluation in the files that `tfma.load_eval_result` and `tfma.load_validation_result` read."""

import functools
import importlib.metadata
import math
import runpy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfmill.io import files, tfrecord
from tfmill.store.results import Evaluated, Measured

_TFMA = "tensorflow_model_analysis"


def write(scored: Evaluated, classes: tuple[str, Mapping[str, int]], data: Path, model: Path, folder: Path) -> None:
    """`classes` are the feature that names them, and how many examples each has."""
    slices = [((), scored), *(((one.column, one.value), one) for one in scored.slices), *_by_class(scored, *classes)]
    columns = dict.fromkeys(key[0] for key, _ in slices if key)
    run = {
        "evalConfig": {"slicingSpecs": [{}, *({"featureKeys": [column]} for column in columns)]},
        "version": importlib.metadata.version(_TFMA),
        "dataLocation": str(data),
        "fileFormat": "tfrecords",
        "modelLocations": {"": str(model)},
    }
    files.write_json(folder / "eval_config.json", run)
    _write(folder / "metrics-00000-of-00001.tfrecord", *(_metrics(key, scores) for key, scores in slices))
    _write(folder / "validations.tfrecord", _messages()["ValidationResult"](validation_ok=scored.blessed))


def _by_class(scored: Evaluated, feature: str, counts: Mapping[str, int]) -> Iterator[tuple[tuple[str, ...], Measured]]:
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for name, value in scored.details.items():
        kind, _, which = name.partition(".")
        found[which][kind] = value
    return (((feature, name), Measured(metrics=found[name], scored_examples=count)) for name, count in counts.items())


def _metrics(key: tuple[str, ...], scores: Measured) -> Any:
    message = _messages()["MetricsForSlice"](slice_key={})
    if key:
        message.slice_key.single_slice_keys.add(column=key[0], bytes_value=key[1].encode())
    for name, value in {"example_count": scores.scored_examples, **scores.metrics}.items():
        if math.isfinite(value):
            message.metric_keys_and_values.add(key={"name": name}, value={"double_value": {"value": value}})
    return message


def _write(file: Path, *messages: Any) -> None:
    file.write_bytes(b"".join(tfrecord.frame(message.SerializeToString()) for message in messages))


@functools.cache
def _messages() -> dict[str, Any]:
    """TFMA's own classes, from their generated files alone: importing the package takes a second."""
    home = importlib.metadata.distribution(_TFMA).locate_file(f"{_TFMA}/proto")
    each = (runpy.run_path(f"{home}/{name}_pb2.py") for name in ("config", "metrics_for_slice", "validation_result"))
    return {name: value for module in each for name, value in module.items()}
