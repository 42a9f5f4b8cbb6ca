"""What a task consists of."""

from dataclasses import dataclass
from typing import Any

from tfmill.core.tasks.layout import Layout
from tfmill.core.tasks.learner import Learner
from tfmill.core.tasks.preprocessing import Preprocessing
from tfmill.core.tasks.presenter import Presenter
from tfmill.core.tasks.scorer import Scorer
from tfmill.core.tasks.serving import Serving


@dataclass(frozen=True)
class Task:
    layout: type[Layout]
    preprocessing: type[Preprocessing[Any]]
    learner: type[Learner[Any]]
    serving: type[Serving[Any]]
    scorer: type[Scorer[Any]]
    presenter: type[Presenter[Any]]
