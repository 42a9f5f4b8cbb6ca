"""Measures the time and peak memory of fitting heads on synthetic features that are read from disk.

Each case runs in a process of its own, which first imports TensorFlow and TFX, as a run does. A classifier is also
calibrated, gets its outlier detector and has its labels checked, as in a run.
A million examples take 2.3 GB of disk, and several minutes.

    python -m benchmarks.heads [CASE ...]
"""

import importlib
import json
import math
import sys
import tempfile
import time
from typing import Any, BinaryIO, NamedTuple

from benchmarks.measuring import print_header, print_row, run_python

_POOLED = (1152,)  # as DINOv2-small gives them
_MAP = (400, 384)
_FACTORS = 128  # real features vary mostly in a few directions
_SIGNAL = 0.45  # the spread of the classes' centres, against noise of 1


class Case(NamedTuple):
    target: str
    examples: int
    outputs: int
    row_shape: tuple[int, ...] = _POOLED


CASES = {
    "small": Case("classes", 2000, 10),
    "100k": Case("classes", 100_000, 10),
    "million": Case("classes", 1_000_000, 10),
    "million-tags": Case("tags", 1_000_000, 10),
    "million-values": Case("values", 1_000_000, 1),
    "200-classes": Case("classes", 10_000, 200),
    "2000-classes": Case("classes", 5000, 2000),
    "2000-classes-20k": Case("classes", 20_000, 2000),
    "2000-tags": Case("tags", 5000, 2000),
    "2000-classes-maps": Case("classes", 100, 2000, _MAP),
}


def write_features(case: Case, file: BinaryIO) -> Any:
    """Writes float16 rows around a centre for each class, and returns the labels."""
    import numpy as np

    from tfmill.models.rows import blocks

    random = np.random.default_rng(0)
    classes = random.integers(max(case.outputs, 2), size=case.examples)
    centres = _SIGNAL * random.standard_normal((classes.max() + 1, _FACTORS), np.float32)
    mixing = random.standard_normal((_FACTORS, case.row_shape[-1]), np.float32)
    mixing /= np.sqrt(np.arange(1, _FACTORS + 1, dtype=np.float32))[:, None]
    for block in blocks(classes, math.prod(case.row_shape)):
        factors = centres[classes[block]]
        factors += random.standard_normal(factors.shape, np.float32)
        noise = random.random((len(factors), *case.row_shape), np.float32)
        file.write(
            (noise.reshape(len(factors), -1, case.row_shape[-1]) + (factors @ mixing)[:, None]).astype(np.float16)
        )
    file.flush()
    if case.target == "tags":
        return np.eye(case.outputs, dtype=np.int8)[classes]
    return np.float32(classes[:, None]) if case.target == "values" else classes


def on_disk(case: Case, file: BinaryIO) -> Any:
    """The file's `Rows`, with one read for each run of rows."""
    import numpy as np

    from tfmill.models.rows import ComputedRows

    numbers = np.arange(case.examples)

    def read(rows: Any) -> Any:
        wanted = numbers[rows]
        values = np.empty((len(wanted), *case.row_shape), np.float16)
        starts = np.flatnonzero(np.diff(wanted, prepend=-2) != 1)
        for start, run in zip(starts, np.split(values, starts)[1:], strict=True):
            file.seek(int(wanted[start]) * values[0].nbytes)
            file.readinto(run)  # type: ignore[attr-defined]
        return values

    return ComputedRows((case.examples, *case.row_shape), read)


def measure(case: Case) -> dict[str, float]:
    import numpy as np

    from tfmill.config.settings import Train
    from tfmill.models import knn, linear_head, multiple_instance
    from tfmill.models.probe_labels import ClassLabels
    from tfmill.store.postprocess_params import PostprocessParams
    from tfmill.tasks.classification import calibration, label_issues
    from tfmill.tasks.multilabel.probe_labels import MultiHotLabels
    from tfmill.tasks.regression.estimator import ValueLabels

    importlib.import_module("tfmill.pipelines.tfx_local")
    kinds: dict[str, Any] = {"classes": ClassLabels, "tags": MultiHotLabels, "values": ValueLabels}
    numbers = np.arange(case.examples)
    with tempfile.TemporaryFile() as file:
        labels = kinds[case.target].of(write_features(case, file), numbers, case.outputs, Train())
        features = on_disk(case, file)
        started = time.monotonic()
        is_pooled = case.row_shape == _POOLED
        head = linear_head.fit(features, labels) if is_pooled else multiple_instance.fit(features, labels, int)
        fitted = time.monotonic()
        score = labels.score(head.out_of_fold_logits)
        held_out = head.held_out(labels, features)
        if case.target == "classes" and is_pooled:
            calibration.tune(PostprocessParams(), held_out, None)
            knn.fit_detector(features, labels.labels, labels.groups, None)
            knn.outliers(features, labels.labels, labels.groups)
            label_issues.suspects(
                features, head.out_of_fold_logits, labels, numbers, list(map(str, range(case.outputs)))
            )
    return {"fit": fitted - started, "rest": time.monotonic() - fitted, "score": score}


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(CASES[sys.argv[2]])))
        return
    print_header("Features", "Target", "Fitting", "Calibration and checks", "Peak memory", "Cross-validated score")
    for name in sys.argv[1:] or CASES:
        case = CASES[name]
        run = run_python("-m", "benchmarks.heads", "--measure", name)
        shape = " x ".join(f"{size:,}" for size in (case.examples, *case.row_shape))
        seconds = (f"{run.output[stage]:.1f} s" for stage in ("fit", "rest"))
        print_row(
            shape, f"{case.outputs:,} {case.target}", *seconds, f"{run.gigabytes:.2f} GB", f"{run.output['score']:.3f}"
        )


if __name__ == "__main__":
    main()
