"""The stage that runs a frozen backbone over records, here or on Beam's workers, and keeps the features by content."""

import dataclasses
import functools
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfmill.base import counted, events, threads
from tfmill.io import files
from tfmill.modalities import windows
from tfmill.modalities.constants import Constants
from tfmill.modalities.modality import FixedSizeModality, Modality
from tfmill.modalities.windows import Windows
from tfmill.models import feature_cache, window_pooling
from tfmill.models.engine import choice
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.engine.contract import Engine, FeatureArrays, no_maps
from tfmill.models.feature_cache import FeatureCache, StoredFeatures
from tfmill.models.workers import Workers
from tfmill.store import code, records, reuse
from tfmill.store.records import Examples

_PART_EXAMPLES = 128  # in one file of the cache, which is also the most that an interrupted run loses
_PARTS_PER_TASK = 4  # that one of Beam's workers gets at a time
_MOST_TASKS = 512  # with more parts than fit in so many, the tasks grow
_TASKS_WITHIN_TIME = 16  # that are handed out at once under a time limit


@dataclasses.dataclass(frozen=True)
class Method:
    """How features are made from records.

    Attributes:
        modality: Parses the records.
        constants: Hold the user's preprocessing, if there is any.
        with_maps: Whether the feature maps are kept too.
        fastest: The fastest engine that may be used, as `choice.requested` names it.
        pooling: Of the features of an example's windows, if it has those.
    """

    PART_BYTES: ClassVar[int] = 2**26  # of the records in one file of the cache

    modality: Modality[Any]
    constants: Constants
    with_maps: bool
    fastest: str
    pooling: window_pooling.Pooling = window_pooling.peaks

    def parts(self, examples: Examples) -> list[Examples]:
        return list(examples.batches(_PART_EXAMPLES, self.PART_BYTES))

    def digests_in_use(self, examples: Examples) -> np.ndarray:
        """Those whose features may be asked for, if these are all the examples."""
        return examples.column("digest")

    def values(self, examples: Examples) -> Any:
        """What `records` takes."""
        assert isinstance(self.modality, FixedSizeModality)
        values = self.modality.parse(examples.read())
        if not self.constants.own_graph:
            return values
        if isinstance(values, Windows):
            return values.map(self.constants.preprocess)
        return self.constants.preprocess(tf.cast(values, tf.float32))

    def records(self, engine: Engine, digests: np.ndarray, values: Any) -> tuple[np.ndarray, FeatureArrays]:
        """The content hash and the features of each record that the cache gets for some examples."""
        features = engine.run(np.asarray(windows.rows(values)), self.with_maps)
        if isinstance(values, Windows):
            pooled = self.pooling(values._replace(values=features.pooled))
            features = FeatureArrays(np.asarray(pooled), no_maps(len(digests)))
        return digests, features

    def extract(self, engine: Engine, parts: Sequence[Examples], folder: Path) -> Iterator[int]:
        """Writes a file for each part, and yields the part's size. The next part is read meanwhile."""
        with ThreadPoolExecutor(1) as pool:
            for part, values in zip(parts, threads.bounded_map(pool, self.values, parts, 1), strict=True):
                feature_cache.write(folder, *self.records(engine, part.column("digest"), values))
                yield len(part)


class Extraction:
    """Each example's features are computed once, whichever split, run or step asks for them.

    Args:
        graph: The backbone.
        method: How it is run.
        root: The work folder's folder of features.
        workers: Who shares the work.
    """

    def __init__(self, graph: BackboneGraph, method: Method, root: Path, workers: Workers) -> None:
        self._graph = graph
        self._method = method
        self._workers = workers
        how = [repr(method.modality.spec), method.constants.own_graph, method.with_maps, method.fastest]
        made_by = code.digest([__name__, type(method).__module__]), method.pooling.__name__, choice.version()
        self.cache = FeatureCache(root / reuse.key(*made_by, graph.key, how))
        self.cache.refresh()
        if workers.records:
            self.cache.keep_only(method.digests_in_use(workers.records))
        reuse.mark_used(self.cache.folder)

    @functools.cached_property
    def engine(self) -> Engine:
        """This machine's."""
        engine = choice.obtain(self._graph, self._method.modality, self._method.fastest)
        events.listener().add(f"The frozen backbone runs on {engine.title}.")
        return engine

    def announce_kept(self, examples: Examples) -> None:
        """Says how much earlier runs have left, if it spares these examples any work."""
        if self.cache.holds(examples.column("digest")).any():
            kept = counted(len(self.cache), self._method.modality.spec.NOUN)
            events.listener().add(f"The features of {kept} are kept, and are not extracted again.")

    def features(self, examples: Examples, has_time: Callable[[], bool] | None = None) -> StoredFeatures:
        """The features of the examples, or of as many of the first as there is time for."""
        return self.cache.read(examples.column("digest")[: self.extract(examples, has_time)])

    def extract(self, examples: Examples, has_time: Callable[[], bool] | None = None) -> int:
        """Puts their features into the cache, and returns how many of the first it then holds."""
        parts = self._method.parts(self._missing(examples))
        self._extract(parts[self._workers.rank :: self._workers.count], has_time)
        if self._workers.count > 1:  # what the others have not finished by now; at least the first part
            rest = self._method.parts(self._missing(examples))
            self._extract(rest if not has_time or has_time() else rest[:1], has_time)
        is_held = self.cache.holds(examples.column("digest"))
        return len(examples) if is_held.all() else int(is_held.argmin())

    def _missing(self, examples: Examples) -> Examples:
        """One of each content that has no features yet, in order."""
        digests, first_rows = np.unique(examples.column("digest"), return_index=True)
        return examples.take(np.sort(first_rows[~self.cache.holds(digests)]))

    def _extract(self, parts: list[Examples], has_time: Callable[[], bool] | None) -> None:
        if self._workers.beam.runner != "local" and len(parts) > 1:
            self._extract_on_beam(parts, has_time)
        elif parts:  # one worker has all the parts, and a pipeline would only add to its time
            self._extract_here(parts, has_time)
        self.cache.refresh()

    def _extract_here(self, parts: list[Examples], has_time: Callable[[], bool] | None) -> None:
        engine = self.engine
        with events.listener().progress("Frozen backbone", sum(map(len, parts))) as advance:
            for count in self._method.extract(engine, parts, self.cache.folder):
                advance(count)
                if has_time and not has_time():
                    break

    def _extract_on_beam(self, parts: list[Examples], has_time: Callable[[], bool] | None) -> None:
        from tfmill.io.beam import parts as beam_parts

        assert self._workers.records
        task_size = max(min(_PARTS_PER_TASK, len(parts) // 4), math.ceil(len(parts) / _MOST_TASKS))
        tasks = [parts[start : start + task_size] for start in range(0, len(parts), task_size)]
        at_once = _TASKS_WITHIN_TIME if has_time else len(tasks)
        scratch = self.cache.folder / f".{uuid.uuid4().hex}"
        try:
            self._graph.write(_graph_file(scratch))
            for start in range(0, len(tasks), at_once):
                if start and has_time and not has_time():
                    break
                tables = [
                    records.concatenate_indexes([part.table for part in task]) for task in tasks[start:][:at_once]
                ]
                for number, table in enumerate(tables):
                    records.write_table(_index_file(scratch / str(start), number), table)
                work = _Task(self._method, self._workers.records.shards, str(scratch), start)
                sizes = [table.num_rows for table in tables]
                beam_parts.run(work, sizes, scratch / str(start), self._workers.beam, "Frozen backbone")
        finally:
            files.remove(scratch)


@dataclasses.dataclass(frozen=True)
class _Task:
    """What one of Beam's workers runs. It finds the graph and its examples in `scratch`, a folder in the cache's."""

    method: Method
    shards: Sequence[str]
    scratch: str
    wave: int

    def __call__(self, number: int) -> None:
        scratch = files.path(self.scratch)
        examples = Examples(self.shards, records.read_table(_index_file(scratch / str(self.wave), number)))
        if self.scratch not in _worker_engine:
            _worker_engine.clear()
            graph = BackboneGraph.read(_graph_file(scratch))
            _worker_engine[self.scratch] = choice.obtain(graph, self.method.modality, self.method.fastest)
        sum(self.method.extract(_worker_engine[self.scratch], self.method.parts(examples), scratch.parent))


_worker_engine: dict[str, Engine] = {}  # the last that was used, by its scratch folder


def _graph_file(scratch: Path) -> Path:
    return scratch / "graph.npz"


def _index_file(folder: Path, number: int) -> Path:
    return folder / f"{number}.arrow"
