"""Scores a model with the recipe's Beam runner: in this process, or on workers that share out the examples."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmill.config.settings import Beam
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation import scoring, stored_scores
from tfmill.io import files
from tfmill.io.beam import parts
from tfmill.modalities.modality import RunSignature
from tfmill.store import records
from tfmill.store.records import Examples
from tfmill.tasks.metrics import AnyMetrics, Columns

_PART_EXAMPLES = 1024
_PART_BYTES = 2**25
_MAX_PARTS = 256  # with more examples than fit in so many, the parts grow


@dataclass(frozen=True)
class ScoringRunner:
    """Runs `scoring.score` where the recipe says.

    Attributes:
        settings: The recipe's section `beam`.
        shards: The record files as the workers find them, and not this machine's copies.
        scratch: A folder that the workers can reach. It is removed after each use.
    """

    settings: Beam
    shards: Sequence[str]
    scratch: Path

    def score(
        self,
        model: RunSignature,
        model_spec: AnySpec,
        metrics: AnyMetrics,
        examples: Examples,
        label: str = "Scoring",
    ) -> Columns:
        """Takes and returns the same as `scoring.score`."""
        if self.settings.runner == "local":  # one worker has all the parts, and a pipeline would only add 0.2 s
            return scoring.score(model, model_spec, metrics, examples, label)
        folder = self.scratch / uuid.uuid4().hex
        score_part = _ScorePart(model, model_spec, metrics, self.shards, str(folder))
        growth = math.ceil(len(examples) / (_PART_EXAMPLES * _MAX_PARTS))
        try:
            batches = list(examples.with_partners().batches(_PART_EXAMPLES * growth, _PART_BYTES * growth))
            for part, batch in enumerate(batches):
                records.write_table(_index_file(folder, part), batch.table)
            parts.run(score_part, [len(batch) for batch in batches], folder, self.settings, label)
            scores = [_read_scores(_scores_file(folder, part)) for part in range(len(batches))]
        finally:
            files.remove(self.scratch)
        return scoring.concatenate(scores)


@dataclass(frozen=True)
class _ScorePart:
    """What a worker runs: it reads one part's index from `folder`, and writes that part's scores there."""

    model: RunSignature
    model_spec: AnySpec
    metrics: AnyMetrics
    shards: Sequence[str]
    folder: str

    def __call__(self, part: int) -> None:
        folder = files.path(self.folder)
        examples = Examples(self.shards, records.read_table(_index_file(folder, part)))
        columns = scoring.score(self.model, self.model_spec, self.metrics, examples)
        with files.atomic_write(_scores_file(folder, part)) as partial, partial.open("wb") as stream:
            stored_scores.save(columns, stream)


def _index_file(folder: Path, part: int) -> Path:
    return folder / f"{part}.arrow"


def _scores_file(folder: Path, part: int) -> Path:
    return folder / f"{part}.npz"


def _read_scores(file: Path) -> Columns:
    with file.open("rb") as stream:
        return stored_scores.load(stream)
