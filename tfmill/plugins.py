"""The public names for packages that add a reader, a task or an export format. See docs/plugins.md.

They are as stable as the rest of the public API. Each is imported on first use, so a module that takes only the names
for readers and targets from here loads no TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfmill.base import InputError as InputError
    from tfmill.base import Unreadable as Unreadable
    from tfmill.base.questions import Ambiguous as Ambiguous
    from tfmill.base.questions import Reading as Reading
    from tfmill.base.registry import Lazy as Lazy
    from tfmill.config.choices import Choices as Choices
    from tfmill.config.settings import Data as Data
    from tfmill.data.formats.annotations import Annotation as Annotation
    from tfmill.data.formats.base import Item as Item
    from tfmill.data.formats.base import ItemReader as ItemReader
    from tfmill.data.formats.base import Scan as Scan
    from tfmill.data.formats.base import Source as Source
    from tfmill.data.formats.base import read_image as read_image
    from tfmill.data.formats.tree import Tree as Tree
    from tfmill.data.record_spec import RecordSpec as RecordSpec
    from tfmill.data.target import Target as Target
    from tfmill.data.target import TargetWithClasses as TargetWithClasses
    from tfmill.modalities.label_feature import LabelFeature as LabelFeature
    from tfmill.modalities.modality import FixedSizeModality as FixedSizeModality
    from tfmill.modalities.modality import Modality as Modality
    from tfmill.modalities.modality import Signature as Signature
    from tfmill.modalities.sample import Sample as Sample
    from tfmill.modalities.spec import Encoded as Encoded
    from tfmill.modalities.spec import InputSpec as InputSpec
    from tfmill.modalities.windows import Windows as Windows
    from tfmill.models.estimator import Estimator as Estimator
    from tfmill.models.estimator import FittedModel as FittedModel
    from tfmill.models.estimator import TrainingData as TrainingData
    from tfmill.models.gradient_descent import GradientDescent as GradientDescent
    from tfmill.models.gradient_descent import ModelConfig as ModelConfig
    from tfmill.models.gradient_descent import Objective as Objective
    from tfmill.models.head_config import HeadConfig as HeadConfig
    from tfmill.serving.exports.base import Format as Format
    from tfmill.serving.exports.base import Portable as Portable
    from tfmill.serving.exports.base import UnsupportedOperations as UnsupportedOperations
    from tfmill.store.records import Examples as Examples
    from tfmill.tasks.blocks import Card as Card
    from tfmill.tasks.blocks import Gallery as Gallery
    from tfmill.tasks.blocks import Table as Table
    from tfmill.tasks.metrics import Metric as Metric
    from tfmill.tasks.metrics import Metrics as Metrics
    from tfmill.tasks.model import Model as Model
    from tfmill.tasks.model import PortableSpec as PortableSpec
    from tfmill.tasks.model import Request as Request
    from tfmill.tasks.pooled.model import PooledModel as PooledModel
    from tfmill.tasks.prediction import Prediction as Prediction
    from tfmill.tasks.report import Report as Report
    from tfmill.tasks.report import Results as Results
    from tfmill.tasks.significance import baseline_check as baseline_check
    from tfmill.tasks.significance import is_significant_gain as is_significant_gain
    from tfmill.tasks.task import AUDIO as AUDIO
    from tfmill.tasks.task import IMAGE as IMAGE
    from tfmill.tasks.task import IMAGE_PAIR as IMAGE_PAIR
    from tfmill.tasks.task import VARIABLE_AUDIO as VARIABLE_AUDIO
    from tfmill.tasks.task import Task as Task

_NAMES_BY_MODULE = {
    "tfmill.base": ("InputError", "Unreadable"),
    # Readers
    "tfmill.data.formats.base": ("Source", "Scan", "Item", "ItemReader", "read_image"),
    "tfmill.data.formats.annotations": ("Annotation",),
    "tfmill.base.questions": ("Ambiguous", "Reading"),
    "tfmill.data.formats.tree": ("Tree",),
    "tfmill.config.settings": ("Data",),
    "tfmill.modalities.sample": ("Sample",),
    # Tasks, and their four parts
    "tfmill.tasks.task": ("Task", "IMAGE", "IMAGE_PAIR", "AUDIO", "VARIABLE_AUDIO"),
    "tfmill.base.registry": ("Lazy",),
    "tfmill.config.choices": ("Choices",),
    "tfmill.data.record_spec": ("RecordSpec",),
    "tfmill.store.records": ("Examples",),
    "tfmill.data.target": ("Target", "TargetWithClasses"),
    "tfmill.modalities.label_feature": ("LabelFeature",),
    "tfmill.tasks.model": ("Model", "Request", "PortableSpec"),
    "tfmill.tasks.pooled.model": ("PooledModel",),
    "tfmill.models.head_config": ("HeadConfig",),
    "tfmill.tasks.prediction": ("Prediction",),
    "tfmill.tasks.metrics": ("Metrics", "Metric"),
    "tfmill.tasks.significance": ("baseline_check", "is_significant_gain"),
    "tfmill.tasks.report": ("Report", "Results"),
    "tfmill.tasks.blocks": ("Table", "Gallery", "Card"),
    # Modalities
    "tfmill.modalities.spec": ("InputSpec", "Encoded"),
    "tfmill.modalities.modality": ("Modality", "FixedSizeModality", "Signature"),
    "tfmill.modalities.windows": ("Windows",),
    # Estimators
    "tfmill.models.estimator": ("Estimator", "TrainingData", "FittedModel"),
    "tfmill.models.gradient_descent": ("GradientDescent", "ModelConfig", "Objective"),
    # Export formats
    "tfmill.serving.exports.base": ("Format", "Portable", "UnsupportedOperations"),
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF[name]), name)
