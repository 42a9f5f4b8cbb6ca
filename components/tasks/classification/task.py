from tfmill.components.tasks.base import Task
from tfmill.components.tasks.classification import layout, learner, preprocessing, presenter, scorer, serving

TASK = Task(
    layout.Classes, preprocessing.Pictures, learner.Classifier, serving.Signatures, scorer.Scores, presenter.Pictures
)
