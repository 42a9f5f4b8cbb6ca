from tfmill.core.tasks.base import Task
from tfmill.core.tasks.classification import layout, learner, preprocessing, presenter, scorer, serving

TASK = Task(
    layout.Classes, preprocessing.Pictures, learner.Classifier, serving.Signatures, scorer.Scores, presenter.Pictures
)
