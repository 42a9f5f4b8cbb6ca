"""A frozen backbone's weights, which versions share."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest

import tfmill
from tests import making
from tests.making import put
from tests.tasks.classification import tiny
from tfmill.io import files
from tfmill.models.backbones import loading
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.ridge import Linear
from tfmill.models.transfer import BackboneBody, TransferNetwork
from tfmill.store import publishing, retention, reuse, versions
from tfmill.store.results import Result, Trained
from tfmill.store.sharing import FROZEN_WEIGHTS
from tfmill.store.workdir import Workdir
from tfmill.training import frozen_weights

BACKBONE = b"the backbone's weights"
HEAD = "variables/variables.data-00000-of-00002"


@pytest.fixture
def push(pushed):
    """Pushes stand-ins for models from the Trainer's outputs, as a run does."""
    workdir = Workdir.at("work")
    workdir.create()
    first = versions.locate(pushed.workdir)

    def train_and_push(key, backbone=BACKBONE):
        def train(folder):
            for name, content in {versions.GRAPH: b"graph", HEAD: b"head", FROZEN_WEIGHTS: backbone}.items():
                put(folder / Trained.MODEL / name, content)
            return Result()

        output = reuse.obtain(workdir.steps / Trained.STEP / key, Result, train)
        content = files.list_files(output.folder / Trained.MODEL)
        version = publishing.publish(workdir, content, first.card.replace(key=key), first.provenance)
        retention.clear(workdir, [])
        return version

    return train_and_push


def inodes(pattern, name=FROZEN_WEIGHTS):
    return {file.stat().st_ino for file in Path("work").glob(f"{pattern}/{name}")}


def damaged_numbers():
    return [version.number for version in versions.all_versions(files.path("work/serving")) if version.damage()]


def save(folder, classes, is_frozen):
    extractor = FeatureExtractor(loading.load(tiny.dinov2(Path("tiny").resolve())), (28, 28, 3), (28, 28))
    head = Linear(np.full((96, classes), classes, np.float32), np.zeros(classes, np.float32))
    network = TransferNetwork(BackboneBody(extractor, None), head, by_cell=False)
    network.body.trainable = not is_frozen
    archive = keras.export.ExportArchive()
    archive.add_variable_collection("variables", [weight.value for weight in network.weights])
    archive.add_endpoint("head", lambda x: network.head(x), [keras.InputSpec(shape=(None, 96), dtype="float32")])
    archive.write_out(folder, frozen_weights.save_options(SimpleNamespace(network=network)), verbose=False)
    return network


def test_a_frozen_backbone_is_saved_as_the_same_file_whatever_the_head():
    save("two", classes=2, is_frozen=True)
    network = save("three", classes=3, is_frozen=True)
    content = Path("three", FROZEN_WEIGHTS).read_bytes()
    assert content == Path("two", FROZEN_WEIGHTS).read_bytes()
    assert len(content) == 4 * network.body.count_params()
    assert (making.weights("three") == np.concatenate([np.ravel(weight) for weight in network.weights])).all()


def test_a_fine_tuned_backbone_is_not_saved_as_a_file_to_share():
    save("tuned", classes=2, is_frozen=False)
    assert not Path("tuned", FROZEN_WEIGHTS).exists()


def test_versions_share_one_copy_of_a_backbone_and_the_trainers_outputs_another(push):
    for key in "abc":
        push(key)
    tfmill.rollback("work")
    served = inodes("serving/*")
    trained = inodes("steps/Trainer/*/Format-Serving")
    assert (len(served), len(trained), served & trained) == (1, 1, set())
    assert len(inodes("serving/*", HEAD)) == 4
    assert damaged_numbers() == []
    assert all(reuse.find(folder, Result) for folder in Path("work/steps/Trainer").iterdir())


def test_another_backbone_of_the_same_size_keeps_its_own_file(push):
    other = BACKBONE.upper()
    pushed_versions = [push("a"), push("b", other), push("c")]
    assert [(version.folder / FROZEN_WEIGHTS).read_bytes() for version in pushed_versions] == [
        BACKBONE,
        other,
        BACKBONE,
    ]
    assert len(inodes("serving/*")) == 2


@pytest.mark.parametrize("harm", [making.cut, making.garble])
def test_a_rollback_repairs_a_shared_backbone_from_the_trainers_copy(push, harm):
    for key in "abc":
        served = push(key)
    harm(served.folder / FROZEN_WEIGHTS)
    assert damaged_numbers() == [1, 2, 3]
    result = tfmill.rollback("work")
    assert (result["restored"], Path(result["model"], FROZEN_WEIGHTS).read_bytes()) == (2, BACKBONE)
    assert damaged_numbers() == [3]
    assert not inodes("serving/*") & inodes("steps/Trainer/*/Format-Serving")


def test_a_damaged_backbone_is_never_linked_to_or_restored_and_the_next_model_repairs_it(push):
    push("a")
    making.garble(push("b").folder / FROZEN_WEIGHTS)
    making.garble(Path("work/steps/Trainer/a/Format-Serving", FROZEN_WEIGHTS))
    with pytest.raises(tfmill.InputError, match=r"1/variables/\S+ is missing or has changed"):
        tfmill.rollback("work")
    assert (push("b").folder / FROZEN_WEIGHTS).read_bytes() == BACKBONE
    assert damaged_numbers() == [2]


def test_a_version_outlives_the_others_that_share_its_backbone(push):
    push("a")
    last = push("b")
    shutil.rmtree("work/serving/1")
    shutil.rmtree("work/steps")
    assert not last.damage()
