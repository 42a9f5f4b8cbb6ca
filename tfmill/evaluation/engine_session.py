"""Runs a SavedModel with its backbone on the engine, and holds the engine to the SavedModel's own decisions.

A sample goes through both, which tells how far the engine moves an input towards a decision boundary. From then on,
an input that lies within reach of a boundary gets the SavedModel's own outputs.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfmill.base import events
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import Feed, SavedModelSession
from tfmill.modalities.modality import FixedSizeModality, RunSignature
from tfmill.models.engine import backbone_graph, choice, swapping
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.store.records import Examples
from tfmill.tasks.model import Model

SAMPLE_SIZE = 16  # inputs, on which an engine is checked
FEWEST_INPUTS = 4 * SAMPLE_SIZE  # for which an engine is worth loading and checking
_SAMPLE_BYTES = 2**25
_SIGNATURES = ("serving_default", "tensor", "examples")
_DEVIATIONS = 4  # of the engine's error, that its reach covers
_REAL_TO_SYNTHETIC = 1.5  # how much further an engine moves photos than synthetic inputs
_SHORTEST_REACH = 0.02  # in log-odds; stored features are rounded to float16
_LONGEST_REACH = 3.0  # beyond which an engine is too coarse


class Sample(NamedTuple):
    """A request on which an engine is checked."""

    signature: str
    feed: Feed

    @classmethod
    def of(cls, examples: Examples) -> "Sample":
        return cls("examples", {"examples": np.array(examples.sample(SAMPLE_SIZE, _SAMPLE_BYTES).read(), object)})

    @classmethod
    def synthetic(cls, modality: FixedSizeModality[Any]) -> "Sample":
        """Later ones, since engines are calibrated on the first."""
        count = np.clip(_SAMPLE_BYTES // math.prod(modality.values_shape), 1, SAMPLE_SIZE)
        batches = list(itertools.islice(modality.synthetic_inputs((1, *modality.values_shape)), count, 2 * count))
        return cls("tensor", {modality.TENSOR_NAME: np.concatenate(batches)})


@dataclasses.dataclass(frozen=True, eq=False)
class EngineSession:
    """Runs signatures as a `SavedModelSession` does, which it falls back on. It can be pickled with that session.

    Attributes:
        saved: The SavedModel. Closing it frees the engine too.
        model: The task's model, for the spec that the SavedModel was trained with.
        is_exact: Whether the engine must compute in float32.
        sample: What the engine is checked on; by default, synthetic inputs.

    Example:
        with SavedModelSession(folder) as saved:
            outputs = EngineSession(saved, task.model)("tensor", feed)
    """

    saved: SavedModelSession
    model: Model[Any, Any]
    is_exact: bool = False
    sample: Sample | None = None

    def __call__(self, signature: str, feed: Feed) -> Outputs:
        return self.load()(signature, feed)

    def load(self) -> RunSignature:
        """Builds and checks the engine, unless that is done."""
        return self.saved.keep(("engine", self.is_exact), self._checked_engine) if self.has_engine else self.saved

    @property
    def has_engine(self) -> bool:
        """Not for inputs of free length: for a small gain, an engine would take gigabytes and seconds to load."""
        meta_graph = self.saved.meta_graph
        return backbone_graph.has_backbone(meta_graph) and all(backbone_graph.input_shape(meta_graph))

    @property
    def modality(self) -> FixedSizeModality[Any]:
        modality = self.model.spec.input.MODALITY(self.model.spec.input)
        assert isinstance(modality, FixedSizeModality)
        return modality

    def graph(self) -> BackboneGraph:
        return BackboneGraph.of_saved_model(self.saved.meta_graph, self.saved.local_folder)

    def engine_choices(self) -> list[str]:
        """The fastest engine that this model may have, and then the exact one, as `choice.requested` names them."""
        is_exact = self.is_exact or not self.model.HAS_MARGINS
        return list(
            dict.fromkeys([choice.requested(is_exact, self.model.LOWEST_PRECISION), choice.requested(is_exact=True)])
        )

    def reach(self, sample: Sample, backbone: swapping.RunBackbone) -> np.ndarray | None:
        """For each of the model's margins, by how much the backbone may move it; None if the sample shows too much."""
        outputs = self._swapped().run(*sample, backbone)
        return reach(self.model, outputs, self.saved(*sample))

    def run(self, backbone: swapping.RunBackbone, reach: np.ndarray, signature: str, feed: Feed) -> Outputs:
        """Runs a signature on that backbone, and again on the SavedModel for the inputs within reach of a boundary."""
        if signature not in _SIGNATURES:
            return self.saved(signature, feed)
        outputs = self._swapped().run(signature, feed, backbone)
        if not self.model.HAS_MARGINS:
            return outputs
        is_clear = (np.abs(self.model.margins(outputs)) > reach).all(1)
        if is_clear.all():
            return outputs
        exact = self.saved(signature, {name: _as_array(values)[~is_clear] for name, values in feed.items()})
        for name, values in exact.items():
            outputs[name][~is_clear] = values
        return outputs

    def _swapped(self) -> swapping.SwappedSession:
        return self.saved.keep("swapped", lambda: swapping.SwappedSession(self.saved))

    def _checked_engine(self) -> RunSignature:
        sample = self.sample or Sample.synthetic(self.modality)
        for fastest in itertools.filterfalse(choice.uses_tensorflow, self.engine_choices()):
            engine = choice.obtain(self.graph(), self.modality, fastest)
            backbone = functools.partial(engine.run_soon, with_maps=True)
            reach = self.reach(sample, backbone)
            if reach is not None:
                events.listener().say(f"Engine    {engine.title}, checked against the SavedModel")
                return functools.partial(self.run, backbone, reach if self.sample else reach * _REAL_TO_SYNTHETIC)
            events.listener().say(f"Engine    {engine.title} differs too much from the SavedModel, and is not used.")
        return self.saved


def reach(model: Model[Any, Any], outputs: Outputs, exact: Outputs) -> np.ndarray | None:
    """How near to 0 each of the model's margins may be moved across it; None if the outputs differ too much.

    A model without margins must agree with the exact outputs, and its reach is empty.
    """
    if not model.HAS_MARGINS:
        return np.zeros(0) if all(map(model.agree, _each(exact), _each(outputs))) else None
    margins = model.margins(outputs)
    with np.errstate(invalid="ignore"):  # a probability of 0 or 1 has no finite margin
        squares = np.ma.masked_invalid(np.square(margins - model.margins(exact)))
    if np.isnan(margins).any() or not squares.count():
        return None
    deviations = np.sqrt(np.maximum(squares.mean(0).filled(0), squares.mean()))
    reaches = np.maximum(_DEVIATIONS * deviations, _SHORTEST_REACH)
    return reaches if np.median(reaches) <= _LONGEST_REACH else None


def _each(outputs: Outputs) -> Iterator[Outputs]:
    count = len(next(iter(outputs.values())))
    return ({name: values[row : row + 1] for name, values in outputs.items()} for row in range(count))


def _as_array(values: Any) -> np.ndarray:
    """A list of files must not become an array of strings, which would drop their last zero bytes."""
    return np.array(values, object) if isinstance(values, list) else np.asarray(values)
