"""Models on a tiny backbone, fitted and saved without a pipeline run."""

from pathlib import Path

import numpy as np

import tfmill
from tests.making import put, scene
from tests.tasks.classification import tiny
from tfmill import tasks
from tfmill.modalities.constants import Constants
from tfmill.models.backbones import loading
from tfmill.models.estimator import FittedModel
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.ridge import Linear
from tfmill.models.transfer import BackboneBody, TransferNetwork
from tfmill.store.records import Records
from tfmill.training import saving

SHAPE = (32, 32, 3)
WIDTH = 64  # the narrowest that is quantized


def extractor(folder="tiny"):
    return FeatureExtractor(loading.load(tiny.dinov2(Path(folder).resolve(), WIDTH)), SHAPE, (56, 56))


def pixels(count):
    return np.stack([scene(seed, SHAPE[:2]) for seed in range(count)])


def records(count, out="out"):
    """Of two classes that nothing tells apart, so that many examples lie near the boundary."""
    for number, image in enumerate(pixels(count)):
        put(f"data/{'test' if number % 10 else 'train'}/{'ab'[number // 10 % 2]}/{number}.png", image)
    tfmill.convert("data", out, settings={"health.near_copies": False})
    return Records.open(Path(out).resolve())


def save_classifier(converted, folder):
    """With a random head, whose boundary runs through the middle of the examples."""
    features = extractor()
    pooled = features.graph(pixels(50).astype(np.float32)).pooled.numpy()
    kernel = np.random.default_rng(0).normal(size=(pooled.shape[1], 2)).astype(np.float32)
    kernel *= 2 / (pooled @ kernel).std(0)
    constants = Constants([120.0] * 3, [60.0] * 3)
    network = TransferNetwork(BackboneBody(features, constants), Linear(kernel, -pooled.mean(0) @ kernel), False)
    task = tasks.restore(converted.description)
    saving.save(FittedModel("a probe", network, constants), task, folder)
    return task
