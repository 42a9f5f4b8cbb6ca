"""What a task consists of. Its parts are imported on first use, so that a recipe is checked without TensorFlow."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tfmill.base.registry import Lazy
from tfmill.config.choices import Choices

if TYPE_CHECKING:
    from tfmill.data.record_spec import AnySpec
    from tfmill.data.target import Target
    from tfmill.modalities.modality import Modality
    from tfmill.modalities.preprocessing import Preprocessing
    from tfmill.modalities.spec import InputSpec
    from tfmill.tasks.metrics import Metrics
    from tfmill.tasks.model import Model
    from tfmill.tasks.report import Report

# The built-in inputs, for a task's `input`.
IMAGE: Lazy[InputSpec] = Lazy("tfmill.modalities.image.image_spec:ImageSpec")
IMAGE_PAIR: Lazy[InputSpec] = Lazy("tfmill.modalities.image.pair_spec:ImagePairSpec")
AUDIO: Lazy[InputSpec] = Lazy("tfmill.modalities.audio.audio_spec:AudioSpec")
VARIABLE_AUDIO: Lazy[InputSpec] = Lazy("tfmill.modalities.audio.audio_spec:VariableAudioSpec")


@dataclasses.dataclass(frozen=True)
class Task:
    """A task's entry in the registry. Keep the module that holds one free of heavy imports.

    Attributes:
        input: The spec of its input, such as `IMAGE`.
        target: What it predicts, and how that is stored.
        model: How it is trained, and how it predicts.
        metrics: How its predictions are scored and judged.
        report: What the report shows of its results.
        choices: The metrics, models, losses and augmentations that a recipe may name.
        annotation: The `Annotation` that it learns from, which any reader may give. Without one, it takes only the
            scans that name it.
        no_class_mark: A feature that tells its records apart, if they have a `label` that is no class.
        variants: The same task for other inputs, by the name that a reader gives them, such as "sound".

    Example:
        TASK = Task(
            input=IMAGE,
            target=Lazy("gauges.target:Level"),
            model=Lazy("gauges.model:LevelModel"),
            metrics=Lazy("gauges.metrics:LevelMetrics"),
            report=Lazy("gauges.report:LevelReport"),
            choices=Choices(metrics=["error"], models=["line"]),
        )
    """

    input: Lazy[InputSpec]
    target: Lazy[Target]
    model: Lazy[Model[Any, Any]]
    metrics: Lazy[Metrics[Any, Any]]
    report: Lazy[Report[Any, Any]]
    choices: Choices
    annotation: str = ""
    no_class_mark: str = ""
    variants: Mapping[str, Task] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class BoundTask:
    """A task with the record spec of one data set or model. Each part is made when it is first asked for."""

    definition: Task
    spec: AnySpec

    @functools.cached_property
    def model(self) -> Model[Any, Any]:
        return self.definition.model(self.spec)

    @functools.cached_property
    def metrics(self) -> Metrics[Any, Any]:
        return self.definition.metrics(self.spec)

    @functools.cached_property
    def report(self) -> Report[Any, Any]:
        return self.definition.report(self.spec)

    @functools.cached_property
    def modality(self) -> Modality[Any]:
        return self.spec.input.MODALITY(self.spec.input)

    @functools.cached_property
    def preprocessing(self) -> Preprocessing[Any]:
        return self.spec.input.PREPROCESSING(self.spec.input, self.spec.target.label_feature(self.spec.input))

    def code(self, *parts: str) -> list[str]:
        """The modules behind the record spec and the named properties, for the key of a step that runs them."""
        modules: dict[str, list[Lazy[object]]] = {
            "model": [self.definition.model, self.spec.input.MODALITY],
            "metrics": [self.definition.metrics],
            "preprocessing": [self.spec.input.PREPROCESSING],
        }
        named = [module for part in parts for module in modules[part]]
        return [module.reference for module in (self.definition.input, self.definition.target, *named)]
