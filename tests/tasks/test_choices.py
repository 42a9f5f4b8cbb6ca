"""The names that a task offers to a recipe are listed apart from its code, so checking them needs no TensorFlow."""

import pytest

from tfmill import tasks
from tfmill.config import choices
from tfmill.modalities import augmentation
from tfmill.modalities.audio import audio_augmentation
from tfmill.modalities.image import image_augmentation
from tfmill.models.head_config import HeadConfig
from tfmill.tasks.classification import losses
from tfmill.tasks.classification.estimator import ClassificationEstimator
from tfmill.tasks.multilabel.estimator import MultiLabelEstimator
from tfmill.tasks.regression.estimator import RegressionEstimator
from tfmill.tasks.restoration import networks as restoration
from tfmill.tasks.segmentation import estimator as segmentation
from tfmill.tasks.transcription import networks as transcription
from tfmill.training import options

HEAD = HeadConfig(2)
MODELS = {
    "classification": ClassificationEstimator(None, HEAD).estimators(),
    "tagging": MultiLabelEstimator(None, HEAD).estimators(),
    "regression": RegressionEstimator(None, HEAD).estimators(),
    "segmentation": segmentation.METHODS,
    "restoration": restoration.NETWORKS,
    "transcription": [*transcription.NETWORKS, choices.PRETRAINED],
}


# These two have one estimator each, and no table of them.
@pytest.mark.parametrize("name", sorted(set(tasks.TASKS.built_in) - {"detection", "anomaly"}))
def test_each_task_offers_the_models_that_it_implements(name):
    assert set(tasks.TASKS.get(name).choices.models) == set(MODELS[name])


def test_the_augmentations_losses_and_callbacks_on_offer_are_those_implemented():
    task = tasks.TASKS.get("classification")
    for_any_input = {augmentation.MIXUP, choices.FUNCTION}
    assert set(task.choices.augmentations) == {*image_augmentation.BUILT_IN, *for_any_input}
    for_audio = {*audio_augmentation.OF_WAVEFORMS, audio_augmentation.MASK, *for_any_input}
    assert set(task.variants["sound"].choices.augmentations) == for_audio
    assert {*task.choices.losses, *choices.KERAS_LOSSES} == {
        *losses.BUILT_IN,
        *choices.KERAS_LOSSES,
        choices.KERAS_LOSS,
        choices.FUNCTION,
    }
    assert set(choices.CALLBACKS) == set(options.CALLBACKS)
