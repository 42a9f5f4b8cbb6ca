from tfmill.plugins import IMAGE, Choices, Lazy, Task

TASK = Task(
    input=IMAGE,
    target=Lazy("gauges.target:Level"),
    model=Lazy("gauges.model:LevelModel"),
    metrics=Lazy("gauges.metrics:LevelMetrics"),
    report=Lazy("gauges.report:LevelReport"),
    choices=Choices(metrics=["error"], unbounded=["error"], models=["line"], convertible=["line"]),
)
