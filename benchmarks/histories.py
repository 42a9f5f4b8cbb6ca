"""Tests the gate on random histories of a data folder, and scores each pushed model on images that it never saw."""

import argparse
import contextlib
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import tfmill
from tfmill.io.savedmodel.session import SavedModelSession

FAR_WORSE = 0.1  # a loss of mean recall, on the classes that two pushed models share
_BATCH_IMAGES = 60  # of each class
_TEST_IMAGES = 200  # of each class, which the pipeline never sees
_CLEAN_BATCHES = 3  # at the end, of which one must be pushed
_REPAIR_PROBABILITY = 0.6  # otherwise a fault stays for another run
_MISLABELLED_FRACTION = 0.4

DrawImages = Callable[[str, int], np.ndarray]  # returns that many images of a class, and never the same one twice
Relabel = Callable[[list[str]], list[str]]
Recalls = dict[str, float]  # by class


class History:
    """A data folder that changes at random, with a run of the pipeline after each change.

    An even seed keeps the data in one growing folder, and an odd seed keeps it in spans. Every second odd seed trains
    on only the last two spans.

    Args:
        home: An empty folder for the data and the work folder.
        seed: Fixes the events and the choice of classes.
        classes: The classes to choose from. The history starts with three of them.
        draw_images: The source of new images.

    Attributes:
        counts: How often each outcome has occurred.
        log: One line for each run.
    """

    def __init__(self, home: Path, seed: int, classes: list[str], draw_images: DrawImages) -> None:
        self.counts: Counter[str] = Counter()
        self.log: list[str] = []
        self._data = home / "data"
        self._workdir = home / "work"
        self._seed = seed
        self._draw_images = draw_images
        self._random = np.random.default_rng(seed)
        self._unused_classes = self._random.permutation(classes).tolist()
        self._classes = [self._unused_classes.pop() for _ in range(3)]
        self._dropped_classes: list[str] = []
        self._batch_count = 0
        self._test_images = {name: draw_images(name, _TEST_IMAGES) for name in self._classes + self._unused_classes}
        self._faulty_files: list[Path] = []
        self._pushed_recalls: list[Recalls] = []

    def play(self, length: int) -> Counter[str]:
        """Plays that many random events, then repairs the data, and returns the counts."""
        events = {
            "add": self._add_batch,
            "add_class": self._add_class,
            "lose_class": self._lose_class,
            "shuffle": self._add_shuffled_batch,
            "mislabel": self._add_mislabelled_batch,
            "swap": self._add_swapped_batch,
            "copy_class": self._copy_class,
            "re_encode": self._re_encode,
            "roll_back": self._roll_back,
        }
        self._add_batch()
        self._run("start")
        for event in self._random.choice(list(events), length).tolist():
            events[event]()
            self._run(event)
            if self._random.random() < _REPAIR_PROBABILITY:
                self._remove_faults()
        self._remove_faults()
        if not any(self._pushes_a_clean_batch() for _ in range(_CLEAN_BATCHES)):
            self.counts["refused for ever"] += 1
        return self.counts + Counter(histories=1)

    def _add_batch(self, relabel: Relabel = list, size: int = _BATCH_IMAGES) -> list[Path]:
        self._batch_count += 1
        uses_spans = self._seed % 2 == 1
        folder = self._data / f"span-{self._batch_count}" if uses_spans else self._data
        images = np.concatenate([self._draw_images(name, size) for name in self._classes])
        labels = relabel(np.repeat(self._classes, size).tolist())
        files = [folder / label / f"{self._batch_count}-{index}.png" for index, label in enumerate(labels)]
        for file, pixels in zip(files, images, strict=True):
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(file)
        return files

    def _add_faulty_batch(self, relabel: Relabel) -> None:
        size = int(self._random.choice([_BATCH_IMAGES // 2, _BATCH_IMAGES, 4 * _BATCH_IMAGES]))
        self._faulty_files += self._add_batch(relabel, size)

    def _add_class(self) -> None:
        if self._unused_classes:
            self._classes.append(self._unused_classes.pop())
        self._add_batch()

    def _lose_class(self) -> None:
        """Loses a class by accident for one run, and drops it on purpose from then on."""
        if len(self._classes) <= 2:
            return
        lost_class = self._classes.pop(self._random.integers(len(self._classes)))
        for folder in list(self._data.glob(f"**/{lost_class}")):
            shutil.rmtree(folder)
        self._run("lost class", is_faulty=True)
        self._dropped_classes.append(lost_class)

    def _add_shuffled_batch(self) -> None:
        self._add_faulty_batch(lambda labels: self._random.permutation(labels).tolist())

    def _add_mislabelled_batch(self) -> None:
        def noisy(label: str) -> str:
            if self._random.random() < _MISLABELLED_FRACTION:
                return str(self._random.choice(self._classes))
            return label

        self._add_faulty_batch(lambda labels: [noisy(label) for label in labels])

    def _add_swapped_batch(self) -> None:
        first, second = self._random.choice(self._classes, 2, replace=False).tolist()
        swapped = {first: second, second: first}
        self._add_faulty_batch(lambda labels: [swapped.get(label, label) for label in labels])

    def _copy_class(self) -> None:
        name = self._random.choice(self._classes)
        folder = min(self._data.glob(f"**/{name}"))
        copy = shutil.copytree(folder, folder.with_name(f"{name} - Copy"), dirs_exist_ok=True)
        self._faulty_files += copy.iterdir()

    def _re_encode(self) -> None:
        for file in sorted(self._data.glob("**/*.*")):
            with Image.open(file) as image:
                image.load()
            file.unlink()
            image.save(file.with_suffix(".jpg"), quality=int(self._random.integers(70, 95)))

    def _roll_back(self) -> None:
        """The versions in between were abandoned on purpose, so later models need not match them."""
        with contextlib.suppress(tfmill.InputError):
            restored = tfmill.rollback(self._workdir)["model"]
            self._pushed_recalls = [self._recalls(restored)]

    def _existing_faulty_files(self) -> set[Path]:
        re_encoded = [file.with_suffix(".jpg") for file in self._faulty_files]
        return {file for file in self._faulty_files + re_encoded if file.exists()}

    def _remove_faults(self) -> None:
        for file in self._existing_faulty_files():
            file.unlink()
        for folder in sorted(self._data.glob("**/"), reverse=True):
            with contextlib.suppress(OSError):  # it is not empty
                folder.rmdir()

    def _pushes_a_clean_batch(self) -> bool:
        self._add_batch()
        return self._run("clean batch") == "pushed"

    def _run(self, event: str, is_faulty: bool = False) -> str:
        """Runs the pipeline, records the outcome, and returns the run's status."""
        settings = {"train.model": "linear", "data.settle_seconds": 0, "data.drop": self._dropped_classes}
        if self._seed % 4 == 3:
            settings["data.window"] = 2
        summary = tfmill.run(self._data, workdir=self._workdir, settings=settings)

        used_folders = {span["name"] for span in summary["spans"]} or {self._data.name}
        used_a_fault = any(file.parts[-3] in used_folders for file in self._existing_faulty_files())
        condition = "faulty" if is_faulty or used_a_fault else "sound"
        status = str(summary["status"])
        self.counts[f"{condition} data {status}"] += 1

        remarks = [check["text"] for check in summary["checks"] if not check["passed"]]
        if status == "pushed":
            remarks.append(self._record_push(summary["model"]))
        self.log.append(f"{self._seed} {event}: {condition}, {status} {'; '.join(remarks)}")
        return status

    def _record_push(self, version: str) -> str:
        """Compares a pushed model with all earlier ones, and returns a remark for the log."""
        recalls = self._recalls(version)
        losses = []
        for earlier in self._pushed_recalls:
            shared_classes = earlier.keys() & recalls.keys()
            if shared_classes:
                losses.append(float(np.mean([earlier[name] - recalls[name] for name in shared_classes])))
        largest_loss = max(losses, default=0)
        if largest_loss > FAR_WORSE:
            self.counts["far worse served"] += 1
        self._pushed_recalls.append(recalls)
        return f"mean recall {np.mean(list(recalls.values())):.3f}, largest loss {largest_loss:.3f}"

    def _recalls(self, version: str) -> Recalls:
        model_classes = Path(version, "assets.extra/labels.txt").read_text().splitlines()
        recalls = {}
        with SavedModelSession(Path(version)) as model:
            for name, images in self._test_images.items():
                if name in model_classes:
                    with_channels = images.reshape(*images.shape[:3], -1)
                    predictions = model("tensor", {"pixels": with_channels})
                    recalls[name] = float(np.mean(predictions["label"] == name.encode()))
        return recalls


def _draw_from_arrays(images: np.ndarray, labels: np.ndarray, seed: int) -> DrawImages:
    random = np.random.default_rng(seed)
    unused_rows = {}
    for label in np.unique(labels):
        unused_rows[f"class{label}"] = iter(random.permutation(np.flatnonzero(labels == label)))
    return lambda name, count: images[[next(unused_rows[name]) for _ in range(count)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="an .npz file with x_train and y_train")
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int, help="the number of histories")
    arguments = parser.parse_args()

    with np.load(arguments.file) as arrays:
        images = arrays["x_train"]
        labels = arrays["y_train"]
    classes = [f"class{label}" for label in np.unique(labels)]
    totals: Counter[str] = Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        with tempfile.TemporaryDirectory() as home:
            history = History(Path(home), seed, classes, _draw_from_arrays(images, labels, seed))
            totals += history.play(6)
        print(*history.log, dict(totals), sep="\n", flush=True)


if __name__ == "__main__":
    main()
