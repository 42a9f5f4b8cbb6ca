from tfmill.core.base.plugins import Lazy
from tfmill.core.recipe.choices import Choices
from tfmill.core.tasks.base import Task

TASK = Task(
    layout=Lazy("gauges.layout:Levels"),
    preprocessing=Lazy("gauges.parts:Scaled"),
    learner=Lazy("gauges.parts:Regressor"),
    serving=Lazy("gauges.parts:Signatures"),
    scorer=Lazy("gauges.parts:Errors"),
    presenter=Lazy("gauges.parts:Shown"),
    choices=Choices(metrics=["error"], unbounded=["error"], models=["line"], convertible=["line"]),
)
