"""What a task consists of."""

from dataclasses import dataclass
from typing import Any

from tfmill.components.tasks.layout import Layout
from tfmill.components.tasks.learner import Learner
from tfmill.components.tasks.preprocessing import Preprocessing
from tfmill.components.tasks.presenter import Presenter
from tfmill.components.tasks.scorer import Scorer
from tfmill.components.tasks.serving import Serving


@dataclass(frozen=True)
class Task:
    layout: type[Layout]
    preprocessing: type[Preprocessing[Any]]
    learner: type[Learner[Any]]
    serving: type[Serving[Any]]
    scorer: type[Scorer[Any]]
    presenter: type[Presenter[Any]]
