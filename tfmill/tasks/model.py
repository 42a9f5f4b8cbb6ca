"""The second part of a task: how its model is trained, and how it predicts."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfmill.base import InputError
from tfmill.config.search_space import Range, Space
from tfmill.config.settings import Train
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.modality import RawInput, RunSignature, Signature, TensorFunction
from tfmill.models.estimator import AnyData, Estimator, FittedModel
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples
from tfmill.store.results import LabelIssues, ResolvedModel
from tfmill.store.versions import Version
from tfmill.tasks.part import InputT, Part, TargetT
from tfmill.tasks.prediction import Prediction, by_row

CALL = "__call__"  # among the signatures, it stands for what calling the loaded SavedModel does
_USUAL_SEARCH_SPACE: Space = {"learning_rate": Range(1e-4, 2e-2), "schedule": ["cosine", "linear"]}


class Request(NamedTuple):
    """One input, ready for the `tensor` signature.

    Attributes:
        feed: A batch of one.
        to_prediction: From the signature's outputs for it.
        attachments: From those too: the files that an answer over HTTP adds, by their keys.
    """

    feed: feeds.Arrays
    to_prediction: Callable[[Outputs], Prediction]
    attachments: Callable[[Outputs], dict[str, bytes]] | None = None


class ValidationRequest(NamedTuple):
    """The training examples that a model wants set aside, for thresholds and calibration."""

    examples: Examples | None = None
    tunes_for_metric: bool = False  # whether what it does with them depends on `gate.metric`


@dataclasses.dataclass(frozen=True)
class PortableSpec:
    """The model as one function from float values to one float tensor, which other runtimes can run.

    Attributes:
        output: The name of that tensor.
        shape: Of the input batch; None where a side is free.
        function: Makes the function for a fitted model.
        to_outputs: From that tensor to what the signatures would have given, as far as it tells.
        same_predictions: For each example, whether two such outputs mean the same to a user.
        stable_part: The numbers of that tensor which rounding changes only a little. Without data, they are compared.
    """

    output: str
    shape: tuple[int | None, ...]
    function: Callable[[FittedModel], TensorFunction]
    to_outputs: Callable[[np.ndarray], Outputs]
    same_predictions: Callable[[Outputs, Outputs], list[bool]]
    stable_part: Callable[[np.ndarray], np.ndarray] = np.asarray


class Model(Part[InputT, TargetT]):
    """Chooses the estimator, and turns the network that it fits into signatures and predictions.

    A task whose network ends in a linear head gets nearly all of this from `PooledModel`.

    Attributes:
        FROM_SCRATCH: The model that `train.model=auto` stands for, where no pretrained one is taken.
        SEARCH_SPACES: What a search tries for each kind of model, where the recipe does not say.
        CAN_BE_SEARCHED: Whether it has hyperparameters at all.
        WRITES_FILES: Whether a prediction is a file, such as a mask.
        MAY_WRITE_FILES: Whether a prediction can be shown in a file too, such as an image with its boxes.
        SUMMARY_FILE: The name of the file that `summary` makes, which goes beside those files, with a table.
        HAS_BACKBONE_VIEWS: Whether its backbone may get tiles or flips of an input, and not just the input itself.
        HAS_MARGINS: Whether it implements `margins`. Only then may its backbone predict in a lower precision.
        LOWEST_PRECISION: Of the engine, in that case: int8 or bfloat16.
        CHECKS_LABELS: Whether it implements `label_issues`, for which `tfmill check` then fetches its backbone.
        REQUEST_SIGNATURE: The one that a `Request` goes to. A model that lacks it gets the request as `tensor`.
        JOINS_SEGMENTS: Whether it implements `joined`. Only then may a recording be longer than a clip.
    """

    FROM_SCRATCH: ClassVar[str] = ""
    SEARCH_SPACES: ClassVar[Mapping[str, Space]] = {}
    CAN_BE_SEARCHED: ClassVar[bool] = True
    WRITES_FILES: ClassVar[bool] = False
    MAY_WRITE_FILES: ClassVar[bool] = False
    SUMMARY_FILE: ClassVar[str] = ""
    HAS_BACKBONE_VIEWS: ClassVar[bool] = False
    HAS_MARGINS: ClassVar[bool] = False
    LOWEST_PRECISION: ClassVar[str] = "int8"
    CHECKS_LABELS: ClassVar[bool] = False
    REQUEST_SIGNATURE: ClassVar[str] = "tensor"
    JOINS_SEGMENTS: ClassVar[bool] = False

    @abc.abstractmethod
    def estimator(self) -> Estimator:
        """What trains the model. Import it inside this method, so that predicting does without that code."""

    @abc.abstractmethod
    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        """The SavedModel's `serving_default`, `tensor` and `examples`, and any others."""

    @abc.abstractmethod
    def request(self, raw: RawInput, out: Path | None) -> Request:
        """Reads a user's input as conversion would. Raises `Unreadable` if it cannot be used.

        Args:
            raw: A file's name or bytes, or an array.
            out: Where a prediction that is a file goes. Without it, the prediction holds the array.
        """

    @abc.abstractmethod
    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        """Whether another signature gave the same for one example as the signature `examples`."""

    def predictions(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        """From what the `examples` signature gave for a batch. `outs` are names without a suffix, for files."""
        return by_row(outputs)

    def margins(self, outputs: Outputs) -> np.ndarray:
        """A row of log-odds for each input, such that its decision changes only if one of them changes its sign."""
        raise NotImplementedError

    def joined(self, segments: Iterable[Prediction]) -> Prediction:
        """The prediction for a recording, from those for its segments, which have their `start` and `end`."""
        raise NotImplementedError

    def timeline(self, segment: Prediction) -> Iterator[Prediction]:
        """The rows that `predict` gives for such a segment, if it is asked for the times."""
        yield segment

    def output_file(self, input_file: str, out: Path) -> Path:
        """Where the prediction for a file goes, if it is a file and cannot always have the name `out`."""
        return out

    def summary(self, predictions: Sequence[Prediction]) -> bytes:
        """The content of `SUMMARY_FILE`, from all the predictions of one call."""
        raise NotImplementedError

    def portable(self, params: PostprocessParams) -> PortableSpec | None:
        """How the model is exported to ONNX, TFLite and the like, if it can be."""
        return None

    def resolve(self, examples: int, settings: Train, served: Version | None) -> ResolvedModel:
        """What `train.model` comes to for so many training examples. It is quick, and needs no network."""
        return ResolvedModel(model=str(settings.model) if settings.model_choice else "")

    def needs_validation(self, resolved: ResolvedModel) -> bool:
        """Whether it cannot do without validation examples. A rival needs them, unless it is a linear probe."""
        return bool(resolved.rivals) and not resolved.weights

    def validation_request(self, offered: Examples, resolved: ResolvedModel) -> ValidationRequest:
        """Which of the offered examples the estimator wants as `TrainingData.validation`."""
        return ValidationRequest()

    def label_issues(self, data: AnyData) -> LabelIssues:
        """The training examples that deserve a second look, for `tfmill check`, which trains nothing."""
        return LabelIssues()

    def explain(self, model: RunSignature, file: str, out: Path) -> Prediction:
        """The prediction for a file. It also writes a saliency map to `out`."""
        raise InputError(f"Only a classifier's predictions can be explained, and this model is for {self.spec.task}.")


def search_space(model: Model[Any, Any], settings: Train) -> Space:
    """What a search tries where the recipe does not say. A model's own ranges go with its own optimizer."""
    kind = settings.model_choice or model.FROM_SCRATCH
    return _USUAL_SEARCH_SPACE if settings.optimizer else model.SEARCH_SPACES.get(kind, _USUAL_SEARCH_SPACE)
