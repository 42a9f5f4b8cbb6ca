"""The modality contract: how one kind of input reaches a network, in training and in the SavedModel."""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from PIL import Image

from tfmill.base import InputError
from tfmill.config.settings import Train
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.audio.recordings import Segment
from tfmill.modalities.constants import Constants
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.spec import InputSpec
from tfmill.modalities.windows import Values

Spec = TypeVar("Spec", bound=InputSpec)
TensorFunction = Callable[..., tf.Tensor]
RunSignature = Callable[[str, Feed], Outputs]  # calls a SavedModel's signature by its name
# What a user can hand to `predict`: a file's name or bytes, an array, a PIL image, or a waveform with its rate.
RawInput = str | bytes | np.ndarray | Image.Image | tuple[np.ndarray, int]
SYNTHETIC_INPUTS = 32


class Signature(NamedTuple):
    """A function of the SavedModel."""

    function: Callable[..., Any]
    inputs: list[tf.TensorSpec]
    autograph: bool = False  # whether it branches on tensors in Python; rewriting it for that takes seconds


class SignatureInput(NamedTuple):
    """What one signature takes, and how that becomes a batch of values as records store them."""

    spec: tf.TensorSpec
    to_values: TensorFunction


class Saliency(NamedTuple):
    """Where in one input a classifier found a class."""

    input: Pixels  # as an image
    heat_map: Pixels  # laid over that
    span: tuple[float, float] | None = None  # the start and end of the part that is shown, if it is not all


def strings(name: str) -> tf.TensorSpec:
    """A batch of files or of serialized records."""
    return tf.TensorSpec([None], tf.string, name)


class Modality(abc.ABC, Generic[Spec]):
    """Decodes, serves and augments the inputs of one spec. Their values are pixels or samples, as records hold them.

    Every model has three signatures: `serving_default` takes files, `tensor` takes values, and `examples` takes
    serialized records.

    Example:
        modality = task.modality
        for signature, feed in modality.requests(record).items():
            outputs = session(signature, feed)
    """

    TENSOR_NAME: ClassVar[str]  # of the values, in the `tensor` signature and in exported files
    DTYPE: ClassVar[tf.DType]
    HAS_WINDOWS: ClassVar[bool] = False  # whether a network may get an input in several parts
    LOWEST_PRECISION: ClassVar[str] = "int8"  # of an engine for its backbones

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @abc.abstractmethod
    def requests(self, record: bytes) -> dict[str, Feed]:
        """One record as a request to each of the three signatures."""

    @abc.abstractmethod
    def synthetic_inputs(self, shape: tuple[int | None, ...]) -> Iterator[np.ndarray]:
        """Varied batches of one input, on which an export is checked when there is no data."""

    def segments(self, raw: RawInput) -> Iterator[Segment]:
        """A recording of any length as the parts that a model takes. Raises `Unreadable` as it meets a fault."""
        raise InputError(f"--times is for audio, and this model takes {self.spec.NOUN}.")


class FixedSizeModality(Modality[Spec]):
    """A modality whose inputs reach a network at one size, so that any of them can share a batch.

    One whose inputs may be longer gives their values as `Windows` of that size, which `FittedModel.infer` pools.
    """

    CAN_RESIZE: ClassVar[bool] = False  # whether an input still means the same at a lower resolution
    TEST_TIME_AUGMENTATIONS: ClassVar[frozenset[str]] = frozenset()  # those that `test_time_views` can apply

    @property
    @abc.abstractmethod
    def values_shape(self) -> tuple[int, ...]:
        """The shape of one example's values, or of one window's."""

    @property
    @abc.abstractmethod
    def network_shape(self) -> tuple[int, int, int]:
        """The shape of one example as a network gets it: height, width and channels, or frames, bands and 1."""

    @abc.abstractmethod
    def parse(self, records: list[bytes]) -> Values:
        """The records' values as one batch."""

    @abc.abstractmethod
    def read(self, raw: RawInput) -> np.ndarray:
        """One input's values, as conversion would store them. Raises `Unreadable` if it is no such input."""

    @abc.abstractmethod
    def network_input(self, values: Values, constants: Constants) -> Values:
        """A batch of values after the user's preprocessing, normalized, and in `network_shape`."""

    @abc.abstractmethod
    def augmenter(self, names: Sequence[str], constants: Constants) -> TensorFunction:
        """Like `network_input`, with the named augmentations.

        Returns:
            A function of float values, uniform random numbers (batch x `NUMBERS`) and the height and width to resize
            to. It runs inside the training step, and gets each window as an example.
        """

    @abc.abstractmethod
    def signature_inputs(self) -> dict[str, SignatureInput]:
        """The input of each of the three signatures."""

    def backbone_constants(self, constants: Constants) -> Constants:
        """Those with which `network_input` gives what a pretrained backbone's front end can start from."""
        return constants

    def most_windows(self, signature: str, request: tf.Tensor) -> tf.Tensor | float:
        """About how many windows the longest input of a request has, found without decoding it."""
        return 1.0

    def usual_augmentations(self, suggested: tuple[str, ...]) -> tuple[str, ...]:
        """What takes the place of the augmentations that a model suggests."""
        return suggested

    def check(self, settings: Train) -> None:
        """Raises `InputError` for a training setting that has no meaning for these inputs."""

    def test_time_views(self, inputs: tf.Tensor, mirror: bool, shift: bool) -> list[tf.Tensor]:
        """The further views of a batch of network inputs that test-time augmentation averages over."""
        return []

    def feature_signature(self, body: TensorFunction, constants: Constants) -> Signature | None:
        """What calling the loaded SavedModel does, where TF Hub has a convention for a feature extractor."""
        return None

    def raw_features(self, records: list[bytes]) -> np.ndarray | None:
        """A short vector for each record that needs no network, if the values themselves make a useful one."""
        return None

    def saliency(self, model: RunSignature, values: np.ndarray, class_id: int, side: int = 0) -> Saliency | None:
        """Where in one input a classifier found a class, if that can be drawn. A small image is enlarged to `side`."""
        return None
