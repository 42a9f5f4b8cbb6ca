"""Fits a logistic regression on a frozen DINOv2's features, and prints its accuracy."""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2
from transformers import Dinov2Model

from benchmarks.pytorch.precision import HAS_BFLOAT16

_SIZE = (168, 224)  # height and width, as tfmill has them for photos of 4:3
_BATCH_SIZE = 16
_DTYPE = torch.bfloat16 if HAS_BFLOAT16 else torch.float32


class Photos(Dataset):
    """Image files, resized and normalized as DINOv2 was trained."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        normalize = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        resize = v2.Resize(_SIZE, v2.InterpolationMode.BICUBIC)
        self._transform = v2.Compose([v2.ToImage(), resize, v2.ToDtype(torch.float32, scale=True), normalize])

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self._transform(Image.open(self._paths[index]).convert("RGB"))


@torch.inference_mode()
def _features(weights: Path, paths: list[str]) -> np.ndarray:
    """The class token and the mean of the patches, as in DINOv2's own linear evaluation."""
    backbone = Dinov2Model.from_pretrained(weights, dtype=_DTYPE).eval()
    batches = []
    for images in DataLoader(Photos(paths), _BATCH_SIZE):
        tokens = backbone(images.to(_DTYPE)).last_hidden_state.float()
        batches.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    return torch.cat(batches).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="the folder of a DINOv2 from Hugging Face")
    parser.add_argument("table", type=Path, help="a CSV file of each image's path, label and split (train or test)")
    arguments = parser.parse_args()

    with arguments.table.open(newline="") as stream:
        paths, labels, splits = map(np.array, zip(*csv.reader(stream), strict=True))
    features = _features(arguments.weights, paths.tolist())
    is_train = splits == "train"
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    probe.fit(features[is_train], labels[is_train])
    print(json.dumps({"accuracy": probe.score(features[~is_train], labels[~is_train])}))


if __name__ == "__main__":
    main()
