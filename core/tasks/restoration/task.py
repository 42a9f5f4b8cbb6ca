from tfmill.core.tasks.base import Task
from tfmill.core.tasks.restoration import layout, learner, preprocessing, presenter, scorer, serving

TASK = Task(
    layout.Pairs, preprocessing.Pictures, learner.Restorer, serving.Signatures, scorer.Scores, presenter.Pictures
)
