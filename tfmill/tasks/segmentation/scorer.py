"""Intersection over union, of all the pixels of all masks at their full size."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from tfmill.base import counted
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image import image_codec, mask_codec
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import overlap
from tfmill.tasks.scorer import LUCK, Columns, Defect, Metric, rows, trivial
from tfmill.tasks.segmentation import serving
from tfmill.tasks.segmentation.layout import Masks

_KINDS = ("iou", "recall", "precision")
_MARGIN = 0.01


class Scores(overlap.Overlapping[Masks]):
    def score(self, outputs: Outputs, examples: Examples, owner: Masks) -> Columns:
        places, own, shuffled = self.places(owner).astype(np.uint8), [], []
        truths, others = (map(self.layout.full_mask, some) for some in (examples.read(), examples.read_partners()))
        for at, (truth, other) in enumerate(zip(truths, others, strict=True)):
            said = places[serving.mask_in(outputs, at, truth.shape)]
            own.append(compare(said, truth, self.layout.outputs))
            moved = image_codec.resized(said[..., None], other.shape, Image.Resampling.NEAREST)[..., 0]
            shuffled.append(compare(moved, other, self.layout.outputs))
        return stacked(own, shuffled)

    def metrics(self) -> dict[str, Metric]:
        return {"miou": Metric(miou, 0.01, range=(0, 1))}

    def details(self, columns: Columns) -> dict[str, float]:
        return overlap.details(columns, self.layout.classes, _KINDS)

    def detail_names(self) -> list[str]:
        return [f"{kind}.{name}" for kind in _KINDS for name in self.layout.classes]

    def beats_trivial(self, columns: Columns) -> Check:
        count, random = len(columns["hit"]), np.random.default_rng(0)
        resamples = (rows(columns, random.integers(0, count, count)) for _ in range(999))
        leads = [miou(one) - max(_blind(one).values()) for one in resamples if overlap.present(one).sum() > 1]
        passed = bool(leads) and np.quantile(leads, LUCK) > _MARGIN
        title, strongest = max(_blind(columns).items(), key=lambda one: one[1])
        baseline = f"{title} ({strongest:.2f})"
        score = f"miou {miou(columns):.2f}{overlap.weakest(columns, self.layout.classes, 'iou')}"
        return trivial(bool(passed), score, baseline, f" on {counted(count, 'images')}")

    def defects(self, columns: Columns) -> Iterable[Defect]:
        return overlap.defects(columns, self.layout.classes, "iou")

    def learned(self, train: Examples) -> list[str]:
        return self.layout.names_where(self.layout.areas(train).any(0))

    def collapses(self, ours: Columns, theirs: Columns, other: Masks, rival: str, allowed: float) -> Iterable[str]:
        return overlap.collapses(ours, theirs, self.layout.classes, other.classes, "iou", rival, allowed)


def compare(said: np.ndarray, truth: mask_codec.Ids, classes: int) -> np.ndarray:
    """One mask's pixels that are hit, missed and added, by class."""
    pairs = np.bincount((truth.astype(np.uint16) << 8 | said).ravel(), minlength=2**16).reshape(256, 256)[:classes]
    hit = pairs.diagonal()
    return np.stack([hit, pairs.sum(1) - hit, pairs.sum(0)[:classes] - hit])


def stacked(each: list[np.ndarray], shuffled: list[np.ndarray] | None = None) -> Columns:
    """`shuffled` has each answer compared with another example's mask."""
    columns = dict(zip(overlap.KINDS, np.stack(each, 1), strict=True))
    return columns | ({"shuffled": np.stack(shuffled)} if shuffled else {})


def miou(columns: Columns) -> float:
    """The mean over the classes that the masks show, the background among them."""
    present = overlap.present(columns)
    return float(overlap.by_class(columns)["iou"][present].mean()) if present.any() else 0.0


def _blind(columns: Columns) -> dict[str, float]:
    """By title, the miou of the answers that ignore the image. The last knows where things usually are."""
    hit, missed, added = (total[overlap.present(columns)] for total in overlap.totals(columns))
    if not (pixels := (hit + missed).sum()):
        return {"all background": 1.0}
    real, said = (hit + missed) / pixels, (hit + added) / pixels
    found = {
        "all background": float(real.max() / len(real)),
        "chance": float(np.mean(real * said / (real + said - real * said))),
    }
    if len(columns["hit"]) > 1:
        found["its own masks, shuffled"] = miou(
            dict(zip(overlap.KINDS, columns["shuffled"].swapaxes(0, 1), strict=True))
        )
    return found
