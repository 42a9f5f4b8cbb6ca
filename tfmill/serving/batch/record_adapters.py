"""Turns records that other tools wrote into records that the SavedModel's signature `examples` takes."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from tfmill.base import Unreadable
from tfmill.config.settings import Data
from tfmill.data.formats import record_features, record_images
from tfmill.io import example_proto
from tfmill.io.example_proto import Features
from tfmill.modalities.image.decoding import Decoding
from tfmill.modalities.image.image_spec import BaseImageSpec
from tfmill.modalities.spec import InputSpec


class RecordAdapter(abc.ABC):
    """Adapts the records of one file. A modality gets one by an entry in `_ADAPTERS`."""

    @classmethod
    @abc.abstractmethod
    def for_file(cls, probes: list[Features], spec: Any, data: Data, shown: str) -> Self:
        """Works out how a file's records hold their input.

        Args:
            probes: The file's first records. There is at least one.
            spec: The model's input spec.
            data: The recipe's `data` settings.
            shown: What messages call the file.

        Raises:
            InputError: The records hold no such input, or it cannot be read.
        """

    @abc.abstractmethod
    def adapt(self, features: Features) -> bytes:
        """Returns the serialized record for the model. Raises `Unreadable` for one that cannot be used."""


@dataclass(frozen=True)
class ImageRecordAdapter(RecordAdapter):
    """Finds an encoded or raw image under any of the usual feature names, and hands on its pixels."""

    feature: record_images.ImageFeature
    decoding: Decoding

    @classmethod
    def for_file(cls, probes: list[Features], spec: BaseImageSpec, data: Data, shown: str) -> Self:
        # data.input names a feature of the training data, and counts only if these records have it too.
        has_named_input = any(data.input in probe for probe in probes)
        keys = record_features.choose_input(probes, data if has_named_input else Data(), shown)
        with_image = [probe for probe in probes if record_features.first_present(probe, keys)]
        return cls(record_images.image_feature(with_image, keys, data, shown, is_target=False), spec.decoding)

    def adapt(self, features: Features) -> bytes:
        if not record_features.first_present(features, self.feature.keys):
            raise Unreadable("the record has no image")
        pixels = self.feature.read(features, self.decoding).values
        height, width, channels = pixels.shape
        return example_proto.serialize(
            {"image": pixels.tobytes(), "height": height, "width": width, "channels": channels}
        )


_ADAPTERS: Mapping[str, type[RecordAdapter]] = {"image": ImageRecordAdapter}  # by the input spec's FEATURE


def choose(spec: InputSpec, probes: Iterable[Features], data: Data, shown: str) -> RecordAdapter | None:
    """The adapter for one file, or None if its records go to the model as they are.

    The arguments are those of `RecordAdapter.for_file`. `probes` is read only if the modality has an adapter.
    """
    adapter_class = _ADAPTERS.get(spec.FEATURE)
    if not adapter_class:
        return None
    first_records = list(probes)
    return adapter_class.for_file(first_records, spec, data, shown) if first_records else None
