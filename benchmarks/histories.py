"""Plays random histories of a data folder against the gate, and scores what is served on images that it never saw.

Arguments: an .npz file with x_train and y_train, the first seed, and the number of histories.
"""

import contextlib
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

import tfmill
from tfmill.io.savedmodel.session import SavedModelSession

FAR_WORSE = 0.1  # of mean recall, on the classes that two served models share
EVENTS = ("add", "add_class", "lose_class", "shuffle", "mislabel", "swap", "copy_class", "re_encode", "roll_back")
_BATCH, _FRESH = 60, 200  # images of each class
_CHANCES = 3  # clean batches at the end, of which one must be pushed
Draw = Callable[[str, int], np.ndarray]  # so many images of a class, never the same one twice


@dataclass
class History:
    """Even seeds keep the data in one growing folder, and odd ones in spans: all of them, or the last two."""

    home: Path
    seed: int
    unused: list[str]
    draw: Draw
    counts: Counter[str] = field(default_factory=Counter)
    log: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(self.seed)
        self.unused = self._random.permutation(self.unused).tolist()
        self._classes, self._dropped, self._batches = [self.unused.pop() for _ in range(3)], list[str](), 0
        self._fresh = {name: self.draw(name, _FRESH) for name in self._classes + self.unused}
        self._faults: list[Path] = []
        self._served: list[dict[str, float]] = []

    def play(self, length: int) -> Counter[str]:
        self.add()
        self._run("start")
        for event in self._random.choice(EVENTS, length).tolist():
            getattr(self, event)()
            self._run(event)
            if self._random.random() < 0.6:  # or else the fault lies there for another run
                self._mend()
        self._mend()
        self.counts["refused for ever"] += not any(self._pushes_a_clean_batch() for _ in range(_CHANCES))
        return self.counts + Counter(histories=1)

    def add(self, labels: Callable[[list[str]], list[str]] = list, size: int = _BATCH) -> list[Path]:
        self._batches += 1
        folder = self.home / "data" / (f"span-{self._batches}" if self.seed % 2 else "")
        pictures = np.concatenate([self.draw(name, size) for name in self._classes])
        names = labels(np.repeat(self._classes, size).tolist())
        made = [folder / name / f"{self._batches}-{at}.png" for at, name in enumerate(names)]
        for file, pixels in zip(made, pictures, strict=True):
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(file)
        return made

    def add_class(self) -> None:
        self._classes += [self.unused.pop()] if self.unused else []
        self.add()

    def lose_class(self) -> None:
        """By accident at first, and then on purpose."""
        if len(self._classes) > 2:
            lost = self._classes.pop(self._random.integers(len(self._classes)))
            for folder in list(self.home.glob(f"data/**/{lost}")):
                shutil.rmtree(folder)
            self._run("lost class", is_faulty=True)
            self._dropped.append(lost)

    def shuffle(self) -> None:
        self._faults += self.add(lambda names: self._random.permutation(names).tolist(), self._size())

    def mislabel(self) -> None:
        """Two labels in five are drawn at random."""

        def spoilt(names: list[str]) -> list[str]:
            return [str(self._random.choice(self._classes)) if self._random.random() < 0.4 else one for one in names]

        self._faults += self.add(spoilt, self._size())

    def swap(self) -> None:
        one, other = self._random.choice(self._classes, 2, replace=False).tolist()
        self._faults += self.add(lambda names: [{one: other, other: one}.get(n, n) for n in names], self._size())

    def copy_class(self) -> None:
        folder = sorted(self.home.glob(f"data/**/{self._random.choice(self._classes)}"))[0]
        self._faults += shutil.copytree(folder, folder.with_name(f"{folder.name} - Copy"), dirs_exist_ok=True).iterdir()

    def re_encode(self) -> None:
        for file in sorted(self.home.glob("data/**/*.*")):
            with Image.open(file) as image:
                image.load()
            file.unlink()
            image.save(file.with_suffix(".jpg"), quality=int(self._random.integers(70, 95)))

    def roll_back(self) -> None:
        """What was served in between was abandoned on purpose, so later models need not match it."""
        with contextlib.suppress(tfmill.InputError):
            self._served = [self._recalls(tfmill.rollback(self.home / "work")["model"])]

    def _size(self) -> int:
        return int(self._random.choice([_BATCH // 2, _BATCH, 4 * _BATCH]))

    def _present_faults(self) -> set[Path]:
        return {file for one in self._faults for file in (one, one.with_suffix(".jpg")) if file.exists()}

    def _mend(self) -> None:
        for file in self._present_faults():
            file.unlink()
        for folder in sorted(self.home.glob("data/**/"), reverse=True):
            with contextlib.suppress(OSError):
                folder.rmdir()

    def _pushes_a_clean_batch(self) -> bool:
        self.add()
        return self._run("clean batch") == "pushed"

    def _run(self, event: str, is_faulty: bool = False) -> str:
        settings = {"train.model": "linear", "data.settle_seconds": 0, "data.drop": self._dropped}
        settings |= {"data.window": 2} if self.seed % 4 == 3 else {}
        summary = tfmill.run(self.home / "data", workdir=self.home / "work", settings=settings)
        taken = {span["name"] for span in summary["spans"]} or {"data"}
        is_faulty |= any(file.parts[-3] in taken for file in self._present_faults())
        status, kind = summary["status"], "faulty" if is_faulty else "sound"
        self.counts[f"{kind} data {status}"] += 1
        failed = [check["text"] for check in summary["checks"] if not check["passed"]]
        self.log.append(f"{self.seed} {event}: {kind}, {status} {'; '.join(failed)}")
        if status == "pushed":
            now = self._recalls(summary["model"])
            losses = [[old[name] - now[name] for name in old.keys() & now.keys()] for old in self._served]
            loss = max((float(np.mean(each)) for each in losses if each), default=0)
            self.counts["far worse served"] += loss > FAR_WORSE
            self.log[-1] += f"fresh recall {np.mean(list(now.values())):.3f}, largest loss {loss:.3f}"
            self._served.append(now)
        return str(status)

    def _recalls(self, version: str) -> dict[str, float]:
        known = Path(version, "assets.extra/labels.txt").read_text().splitlines()
        fresh = {name: each for name, each in self._fresh.items() if name in known}
        with SavedModelSession(Path(version)) as model:
            said = {name: model("tensor", {"pixels": x.reshape(*x.shape[:3], -1)}) for name, x in fresh.items()}
        return {name: float(np.mean(answers["label"] == name.encode())) for name, answers in said.items()}


def _from_arrays(pixels: np.ndarray, labels: np.ndarray, seed: int) -> Draw:
    random = np.random.default_rng(seed)
    left = {f"class{at}": iter(random.permutation(np.flatnonzero(labels == at))) for at in np.unique(labels)}
    return lambda name, count: pixels[[next(left[name]) for _ in range(count)]]


def main(file: str, first: int, count: int) -> None:
    with np.load(file) as arrays:
        pixels, labels, total = arrays["x_train"], arrays["y_train"], Counter[str]()
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as home:
            names = [f"class{at}" for at in np.unique(labels)]
            history = History(Path(home), seed, names, _from_arrays(pixels, labels, seed))
            total += history.play(6)
        print(*history.log, dict(total), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
