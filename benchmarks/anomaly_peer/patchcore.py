"""Fits anomalib's PatchCore on a folder in MVTec AD's layout, and scores its test split. It prints the results as JSON.

It calls the model's own steps, so Lightning's trainer, its metrics and its pictures add nothing to the times.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from anomalib.models import Patchcore
from PIL import Image
from sklearn.metrics import roc_auc_score
from torchvision.transforms.v2.functional import pil_to_tensor

_BATCH_SIZE = 32
_DEFAULT_CORESET = 0.1
_TIMED_IMAGES = 20


def main() -> None:
    folder = Path(sys.argv[1])
    coreset = float(sys.argv[2])
    started = time.perf_counter()
    patchcore = Patchcore(coreset_sampling_ratio=coreset)

    def read(file: Path) -> Any:
        return patchcore.pre_processor.transform(pil_to_tensor(Image.open(file).convert("RGB")) / 255)

    def predict(file: Path) -> tuple[Any, float]:
        before = time.perf_counter()
        with torch.inference_mode():
            return patchcore.model(read(file)[None]), time.perf_counter() - before

    training = sorted(folder.glob("train/good/*"))
    patchcore.model.train()
    for start in range(0, len(training), _BATCH_SIZE):
        patchcore.model(torch.stack([read(file) for file in training[start : start + _BATCH_SIZE]]))
    patchcore.fit()
    fit_seconds = time.perf_counter() - started

    patchcore.model.eval()
    files = sorted(folder.glob("test/*/*"))
    scores, latencies, heat, masks = [], [], [], []
    for file in files:
        prediction, seconds = predict(file)
        latencies.append(seconds)
        scores.append(float(prediction.pred_score))
        size = Image.open(file).size
        heat.append(np.ravel(Image.fromarray(prediction.anomaly_map.squeeze().numpy()).resize(size)))
        mask_file = folder / "ground_truth" / file.parent.name / f"{file.stem}_mask.png"
        mask = np.ravel(Image.open(mask_file).convert("L")) if mask_file.exists() else np.zeros(len(heat[-1]))
        masks.append(mask > mask.max() / 2)
    results = {
        "auroc": roc_auc_score([file.parent.name != "good" for file in files], scores),
        "pixel_auroc": roc_auc_score(np.concatenate(masks), np.concatenate(heat)),
        "fit_seconds": fit_seconds,
        "latency": statistics.median(latencies),
    }
    bank = patchcore.model.memory_bank  # the time of a search depends on the bank's size, and not on its patches
    patchcore.model.memory_bank = bank.repeat(round(_DEFAULT_CORESET / coreset), 1)
    results["default_latency"] = statistics.median(predict(file)[1] for file in files[:_TIMED_IMAGES])
    print(json.dumps(results))


if __name__ == "__main__":
    main()
