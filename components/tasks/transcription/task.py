from tfmill.components.tasks.base import Task
from tfmill.components.tasks.transcription import layout, learner, preprocessing, presenter, scorer, serving

TASK = Task(
    layout.Clips, preprocessing.Spectrograms, learner.Transcriber, serving.Signatures, scorer.Scores, presenter.Sounds
)
