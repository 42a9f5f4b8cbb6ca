from tfmill.core.tasks.base import Task
from tfmill.core.tasks.transcription import layout, learner, preprocessing, presenter, scorer, serving

TASK = Task(
    layout.Clips, preprocessing.Spectrograms, learner.Transcriber, serving.Signatures, scorer.Scores, presenter.Sounds
)
