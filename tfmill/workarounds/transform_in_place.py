"""tf.Transform's way to write a graph that has no analyzers, without Beam. It is no part of its public API.

TFX's stock Transform calls it in the same case. A Beam pipeline takes most of a second even for no data.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tensorflow_transform import impl_helper


def write(
    preprocessing_fn: Callable[..., Any], feature_spec: Mapping[str, Any], type_specs: Mapping[str, Any], folder: Path
) -> None:
    """Writes the transform graph and the metadata of its outputs to a folder on this machine."""
    impl_helper.analyze_in_place(
        preprocessing_fn,
        force_tf_compat_v1=False,
        feature_specs=feature_spec,
        type_specs=type_specs,
        transform_output_path=str(folder),
    )
