"""Scores a model where the recipe says: on Beam's workers, each with a part of the examples."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfmill.config.settings import Beam
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation import scoring
from tfmill.io import files
from tfmill.io.beam import parts
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.store import records
from tfmill.store.records import Examples
from tfmill.tasks.metrics import AnyMetrics, Columns

_PART_ITEMS, _PART_BYTES, _MOST_PARTS = 1024, 2**25, 256


@dataclass(frozen=True)
class Place:
    settings: Beam
    shards: Sequence[str]  # as the workers find them, and not this machine's copies
    scratch: Path

    def score(
        self,
        model: SavedModelSession,
        owner: AnySpec,
        scorer: AnyMetrics,
        examples: Examples,
        label: str = "Scoring",
    ) -> Columns:
        if self.settings.runner == "local":  # one worker has all the parts, and a pipeline would only add 0.2 s
            return scoring.score(model, owner, scorer, examples, label)
        work = _Work(model, owner, scorer, self.shards, str(home := self.scratch / uuid.uuid4().hex))
        times = math.ceil(len(examples) / (_PART_ITEMS * _MOST_PARTS))
        try:
            pieces = list(examples.with_partners().batches(_PART_ITEMS * times, _PART_BYTES * times))
            for number, piece in enumerate(pieces):
                records.write_table(home / f"{number}.arrow", piece.table)
            parts.run(work, list(map(len, pieces)), home, self.settings, label)
            each = [_load(home / f"{number}.npz") for number in range(len(pieces))]
        finally:
            files.remove(self.scratch)
        return {name: np.concatenate([one[name] for one in each]) for name in each[0]}


@dataclass(frozen=True)
class _Work:
    model: SavedModelSession
    owner: AnySpec
    scorer: AnyMetrics
    shards: Sequence[str]
    home: str

    def __call__(self, part: int) -> None:
        home = files.path(self.home)
        examples = Examples(self.shards, records.read_table(home / f"{part}.arrow"))
        columns = scoring.score(self.model, self.owner, self.scorer, examples)
        with files.replacing(home / f"{part}.npz") as partial, partial.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **columns)


def _load(file: Path) -> Columns:
    with file.open("rb") as stream:
        return dict(np.load(stream))
