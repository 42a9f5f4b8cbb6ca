"""Tasks that are bound to a record spec without any data, for tests of their signatures."""

from tfmill import tasks
from tfmill.data.record_spec import RecordSpec
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.modalities.constants import Constants
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.modalities.image.pair_spec import ImagePairSpec
from tfmill.models.estimator import FittedModel
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.classification.target import ClassificationTarget
from tfmill.tasks.restoration.target import RestorationTarget
from tfmill.tasks.task import BoundTask
from tfmill.tasks.transcription.target import TranscriptionTarget


def classifier(classes, shape, fit):
    return _bound("classification", ImageSpec(shape, fit), ClassificationTarget(classes))


def grey_upscaler(scale):
    return _bound("restoration", ImagePairSpec(1, 1, scale), RestorationTarget())


def speech_recognizer(rate):
    return _bound("transcription", VariableAudioSpec(rate), TranscriptionTarget())


def fitted(network):
    """A model that hands its inputs to the network without normalizing them, and whose alphabet is "ab"."""
    return FittedModel("test", network, Constants(mean=[0.0], deviation=[1.0]), PostprocessParams(alphabet="ab"))


def _bound(name, input_spec, target):
    return BoundTask(tasks.TASKS.get(name), RecordSpec(name, input_spec, target))
