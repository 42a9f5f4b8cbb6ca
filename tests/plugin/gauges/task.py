from tfmill.base.registry import Lazy
from tfmill.config.choices import Choices
from tfmill.tasks.base import Task

TASK = Task(
    layout=Lazy("gauges.layout:Levels"),
    preprocessing=Lazy("gauges.parts:Scaled"),
    learner=Lazy("gauges.parts:Regressor"),
    serving=Lazy("gauges.parts:Signatures"),
    scorer=Lazy("gauges.parts:Errors"),
    presenter=Lazy("gauges.parts:Shown"),
    choices=Choices(metrics=["error"], unbounded=["error"], models=["line"], convertible=["line"]),
)
