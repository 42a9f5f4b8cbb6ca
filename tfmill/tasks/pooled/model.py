"""The signatures of a model that makes one prediction for the whole of its input."""

import abc
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfmill.config.choices import PRETRAINED
from tfmill.config.search_space import Range, Space
from tfmill.config.settings import Train
from tfmill.data.record_spec import RecordSpec
from tfmill.modalities.bounded_ops import in_pieces
from tfmill.modalities.modality import FixedSizeModality, RawInput, Signature, TensorFunction
from tfmill.modalities.preprocessing import Tensors
from tfmill.modalities.windows import Windows
from tfmill.models import model_selection
from tfmill.models.estimator import FittedModel
from tfmill.models.head_config import HeadConfig
from tfmill.store.records import Examples
from tfmill.store.results import ResolvedModel
from tfmill.store.versions import Version
from tfmill.tasks.model import CALL, Model, Request
from tfmill.tasks.part import TargetT

_VALUES_AT_ONCE = 2**21  # in the network; tiny files are enlarged to its size, so a small request can hold many more
_MLP_SPACE: Space = {"learning_rate": Range(1e-5, 3e-2), "batch_size": [32, 64, 128, 256]}


class PooledModel(Model[Any, TargetT]):
    """A model with a linear head, for images of a fixed size or audio in windows.

    A subclass says what the head gives (`head`), turns its logits into a row of floats (`postprocess`), and names the
    parts of that row (`outputs`). One that has networks of its own names the default among them as `FROM_SCRATCH`, and
    is then never given a pretrained backbone.
    """

    FROM_SCRATCH: ClassVar = model_selection.FAST
    SEARCH_SPACES: ClassVar[dict[str, Space]] = {
        "fast": {"learning_rate": Range(0.01, 0.5)},
        "linear": _MLP_SPACE,
        "dense": _MLP_SPACE,
        PRETRAINED: {"learning_rate": Range(3e-6, 1e-3), "freeze": [True, False]},
    }

    def __init__(self, spec: RecordSpec[Any, TargetT]) -> None:
        super().__init__(spec)
        self.modality: FixedSizeModality[Any] = spec.input.MODALITY(spec.input)

    @property
    @abc.abstractmethod
    def head(self) -> HeadConfig:
        """How many logits the network gives, and what they are."""

    @abc.abstractmethod
    def postprocess(self, fitted: FittedModel, inputs: tf.Tensor) -> tf.Tensor:
        """Runs the network on a batch of its inputs, and gives a row of floats for each."""

    @abc.abstractmethod
    def outputs(self, rows: tf.Tensor) -> Tensors:
        """What the signatures give, from the rows of a whole request."""

    def resolve(self, examples: int, settings: Train, served: Version | None) -> ResolvedModel:
        if self.FROM_SCRATCH != model_selection.FAST:
            return super().resolve(examples, settings, served)
        suggestion = model_selection.suggest(self.spec.input, self.head.outputs, examples)
        resolved = model_selection.resolve(suggestion, self.FROM_SCRATCH, self.spec, settings, served)
        if served:
            return model_selection.with_selection(resolved, self.spec, examples, served)
        return model_selection.with_rivals(resolved, self.spec.input, examples, settings)

    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        def endpoint(name: str, to_values: TensorFunction) -> Callable[[tf.Tensor], Tensors]:
            run = self._piecewise(lambda inputs: self.postprocess(fitted, inputs), to_values, fitted, name)
            return lambda request: self.outputs(run(request))

        inputs = self.modality.signature_inputs()
        signatures = {name: Signature(endpoint(name, to_values), [spec]) for name, (spec, to_values) in inputs.items()}
        body = getattr(fitted.network, "body", fitted.network)
        if features := self.modality.feature_signature(body, fitted.constants):
            signatures[CALL] = features
        return signatures

    def request(self, raw: RawInput, out: Path | None) -> Request:
        feed = {self.modality.TENSOR_NAME: self.modality.read(raw)[None]}
        return Request(feed, lambda outputs: self.predictions(outputs, ())[0])

    def _piecewise(
        self, function: TensorFunction, to_values: TensorFunction, fitted: FittedModel, signature: str = "tensor"
    ) -> TensorFunction:
        """Runs a function of the network's inputs on a few of a request's examples at a time, to bound the memory."""
        shape = self.modality.values_shape
        at_once = _VALUES_AT_ONCE // max(math.prod(shape[:2]), fitted.backbone_pixels)

        def one_piece(part: tf.Tensor) -> tf.Tensor:
            values = to_values(part)
            if not isinstance(values, Windows):
                values = tf.ensure_shape(values, [None, *shape])
            return function(self.modality.network_input(values, fitted.constants))

        def run(request: tf.Tensor) -> tf.Tensor:
            return in_pieces(one_piece, request, at_once / self.modality.most_windows(signature, request), tf.float32)

        return run

    def _from_values(
        self, function: Callable[[FittedModel, tf.Tensor], tf.Tensor]
    ) -> Callable[[FittedModel], TensorFunction]:
        """A `PortableSpec.function`, from a function of the network's inputs."""
        return lambda fitted: lambda values: function(fitted, self.modality.network_input(values, fitted.constants))


def highest_folds(examples: Examples, count: int) -> Examples:
    """About so many of the examples, in whole groups, or all if there are fewer."""
    folds = examples.column("fold")
    return examples.where(folds >= np.sort(folds)[-count:][0])
