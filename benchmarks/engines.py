"""Measures each engine on a pushed pretrained classifier: its speed, and how far it strays from the SavedModel."""

import argparse
import os
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_header, print_row
from tfmill import tasks
from tfmill.evaluation.engine_session import EngineSession
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.modality import RunSignature
from tfmill.models.engine import choice
from tfmill.store import versions

_BATCH_SIZE = 32


def _predict(run: RunSignature, pixels: np.ndarray) -> tuple[Outputs, float]:
    """Returns the outputs, and the milliseconds for each image."""
    run("tensor", {"pixels": pixels[:_BATCH_SIZE]})
    started = time.perf_counter()
    batches = [run("tensor", {"pixels": pixels[at : at + _BATCH_SIZE]}) for at in range(0, len(pixels), _BATCH_SIZE)]
    milliseconds = 1000 * (time.perf_counter() - started) / len(pixels)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}, milliseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a work folder or a version")
    parser.add_argument("images", type=Path, help="a folder with JPEG or PNG files at any depth")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--engines", nargs="+", default=["float32", "bfloat16", "int8"])
    arguments = parser.parse_args()

    version = versions.locate(arguments.model)
    task = tasks.restore(version.card)
    images = sorted(file for file in arguments.images.rglob("*") if file.suffix in (".jpg", ".png"))
    chosen = np.random.default_rng(0).permutation(len(images))[: arguments.count]
    pixels = np.concatenate([task.model.request(str(images[at]), None).feed["pixels"] for at in chosen])
    with SavedModelSession(version.folder) as saved:
        exact, milliseconds = _predict(saved, pixels)
    print_header(
        "Engine", "ms an image", "Run again", "Other labels", "Other `unsure`", "Mean change", "Largest change"
    )
    print_row("the SavedModel", f"{milliseconds:.1f}", "", "", "", "", "")
    for name in arguments.engines:
        os.environ[choice.VARIABLE] = name
        with SavedModelSession(version.folder) as saved:
            outputs, milliseconds = _predict(EngineSession(saved, task.model), pixels)
        changes = np.abs(outputs["probabilities"] - exact["probabilities"]).max(1)
        is_run_again = np.abs(task.model.margins(outputs) - task.model.margins(exact)).max(1) < 1e-3
        run_again = "" if name == "float32" else f"{is_run_again.mean():.1%}"
        differing = (str(np.sum(outputs[output] != exact[output])) for output in ("label", "unsure"))
        print_row(name, f"{milliseconds:.1f}", run_again, *differing, f"{changes.mean():.2g}", f"{changes.max():.2g}")


if __name__ == "__main__":
    main()
