"""What a task consists of. Its parts load on first use, so that a recipe is checked without TensorFlow."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tfmill.base.registry import Lazy
from tfmill.config.choices import Choices

if TYPE_CHECKING:
    from tfmill.tasks import layout, learner, preprocessing, presenter, scorer, serving


@dataclass(frozen=True)
class Task:
    layout: Lazy[layout.RecordSpec]
    preprocessing: Lazy[preprocessing.Preprocessing[Any]]
    learner: Lazy[learner.Learner[Any]]
    serving: Lazy[serving.Serving[Any]]
    scorer: Lazy[scorer.Scorer[Any]]
    presenter: Lazy[presenter.Presenter[Any]]
    choices: Choices
    no_class_mark: str = ""  # a feature that tells its records apart, if they have a `label` that is no class
    for_sound: Task | None = None  # the same target, with a clip for its input

    def taking(self, input: object) -> Task:
        return self.for_sound if self.for_sound and input == "sound" else self

    def code(self, *parts: Lazy[object]) -> list[str]:
        """For the key of a step that runs these parts. All of them run the layout."""
        return [part.reference for part in (self.layout, *parts)]
