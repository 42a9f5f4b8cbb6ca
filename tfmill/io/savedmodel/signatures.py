"""A SavedModel's signatures, as plain values."""

from typing_extensions import TypedDict


class TensorType(TypedDict):
    dtype: str
    shape: list[int]


Signatures = dict[str, dict[str, dict[str, TensorType]]]  # by signature, then inputs or outputs, then name
