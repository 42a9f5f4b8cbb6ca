import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests import making
from tests.making import FAST, class_folders, converted, noise, put
from tfmill import InputError
from tfmill.config.recipe import Recipe
from tfmill.models import forest, user_model
from tfmill.models.backbones import loading
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.head_config import HeadConfig
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.classification import calibration, losses, postprocessing
from tfmill.training import options

OWN = """
import keras, tensorflow as tf
def net(input_shape, num_classes):
    penalty = keras.regularizers.L2(100.0)
    constant = keras.layers.Dense(1, kernel_initializer="zeros", bias_initializer="ones", bias_regularizer=penalty)
    x = keras.layers.Flatten()(inputs := keras.Input(input_shape))
    return keras.Model(inputs, keras.layers.Dense(num_classes, "softmax")(x) + 0 * constant(x))
def optimizer(learning_rate): return keras.optimizers.SGD(learning_rate)
def schedule(progress): return 0.5
def batch(examples): return examples // 4
def loss(labels, chances): return keras.losses.categorical_crossentropy(labels, chances)
def augment(images):
    assert tf.executing_eagerly()
    return images
class Notes(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        print(logs["loss"], float(self.model.optimizer.learning_rate), self.params["steps"], "val_loss" in logs, file=open("notes", "a"))
        self.model.stop_training = epoch == 1
def callbacks(): return [Notes()]
"""


@pytest.mark.parametrize("model", ["linear", "dense", "forest"])
@pytest.mark.slow
def test_ready_made_models_are_pushed_with_the_same_signatures(model, rerun, pushed):
    summary = rerun({"train.model": model})
    assert summary["metrics"]["accuracy"] > 0.9
    assert making.card(summary["model"])["signatures"] == making.card(pushed.summary["model"])["signatures"]


def test_the_forest_predicts_as_scikit_learns_does():
    from sklearn.ensemble import RandomForestClassifier

    values, labels = noise(0, (200, 4, 4, 1)).astype(np.float32), np.arange(100) % 3 * 2
    grown = RandomForestClassifier(7, random_state=0).fit(values[:100].reshape(100, -1), labels)
    chances = np.exp(forest.ForestNetwork(grown, 5)(values[100:]))
    np.testing.assert_allclose(chances[:, ::2], grown.predict_proba(values[100:].reshape(100, -1)), atol=1e-6)


def test_every_part_of_training_can_be_the_users_own(rerun):
    put("own.py", OWN)
    parts = {
        "model": "net",
        "batch_size": "batch",
        **{k: k for k in ("optimizer", "schedule", "loss", "augment", "callbacks")},
    }
    settings = {f"train.{key}": f"own.py:{name}" for key, name in parts.items()}
    rerun(settings | {"train.eager": True, "train.learning_rate": 0.002})
    first, second = (line.split() for line in Path("notes").read_text().splitlines())
    assert float(first[0]) > float(second[0]) > 1  # the regularizer's loss counts, and is trained down
    assert (float(first[1]), first[3]) == (pytest.approx(0.001), "True")
    assert first[2] in ("4", "5")


@pytest.mark.parametrize(("units", "activation"), [(2, None), (2, "softmax"), (1, "sigmoid"), (1, None)])
def test_logits_softmax_and_sigmoid_are_all_understood(units, activation):
    put(
        "own.py",
        f"import keras\ndef net(shape, classes):\n    return keras.Sequential([keras.layers.Flatten(), keras.layers.Dense({units}, {activation!r})])",
    )
    network = user_model.with_logits(f"{Path.cwd()}/own.py:net", (2, 2, 1), HeadConfig(2, is_exclusive=True))
    x = tf.constant(noise(0, (5, 2, 2, 1)) / 100, tf.float32)
    own = {None: tf.nn.softmax if units == 2 else tf.sigmoid}.get(activation, tf.identity)(network.inner(x))
    np.testing.assert_allclose(tf.nn.softmax(network(x))[:, 1], own[:, -1], atol=1e-5)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def build(): pass", "has no function net"),
        ("def net():\n    return 1 / 0", "failed at line 2: ZeroDivisionError"),
        ("def net(): return 5", "must return a Keras 3 model"),
        (
            "import keras\ndef net(): return keras.Sequential([keras.layers.Flatten()])",
            r"\(4,\) per example, and \(2,\)",
        ),
    ],
)
def test_a_faulty_model_file_is_explained(code, message):
    with pytest.raises(InputError, match=message):
        user_model.with_logits(f"{put('own.py', code).resolve()}:net", (2, 2, 1), HeadConfig(2, is_exclusive=True))


def test_the_fast_recipes_rate_never_reaches_another_optimizer():
    config = ModelConfig("fast", None, 1, 1, optimizer=keras.optimizers.SGD, learning_rate=0.16, schedule="constant")
    rates = []
    for settings in ({}, {"train.optimizer": "AdamW"}, {"train.optimizer": "adamw", "train.learning_rate": 0.3}):
        train = Recipe.build("", "", settings).train
        rates.append(options.learning_rates(train, config, options.optimizer(train, config, 10), 10)(0))
    assert rates == pytest.approx([0.16, 0.001, 0.3])


def test_losses_by_name_agree_with_keras():
    labels, logits = tf.one_hot([0, 2], 3), tf.constant([[1.0, 2, 0], [0, 0, 3]])
    smoothed = keras.losses.categorical_crossentropy(labels, logits, from_logits=True, label_smoothing=0.2)
    np.testing.assert_allclose(losses.named("smoothed_crossentropy")(labels, logits), smoothed, rtol=1e-5)
    np.testing.assert_allclose(
        losses.named("SparseCategoricalCrossentropy")(labels, logits), losses.crossentropy(labels, logits), rtol=1e-5
    )


def test_early_stopping_selects_on_examples_that_the_gate_never_sees(rerun):
    settings = {"train.model": "linear", "train.epochs": 50, "train.learning_rate": 1e-12, "train.patience": 1}
    summary = rerun(settings | {"train.callbacks": "early_stopping"})
    trained = json.loads(Path(summary["steps"]["Trainer"]["folder"], "step.json").read_text())["info"]
    assert len(trained["history"]) < 5
    assert trained["examples"]["train"] + trained["examples"]["validation"] == summary["examples"]["train"]


@pytest.mark.slow
def test_a_pushed_model_serves_as_a_backbone(rerun, pushed):
    assert any("With so little data" in note for note in pushed.summary["trained"]["notes"])
    summary = rerun({"train.model": pushed.summary["model"], "train.epochs": 1})
    assert summary["metrics"]["accuracy"] > 0.9
    assert summary["trained"]["backbone"]["name"] == pushed.summary["model"]
    assert not any("With so little data" in note for note in summary["trained"]["notes"])


def test_a_tf_hub_folder_gets_its_own_size_and_scaling_and_can_be_tuned():
    class Hub(tf.Module):
        @tf.function
        def __call__(self, inputs, training=False):
            return self.weight * tf.reduce_mean(inputs, [1, 2])

    module = Hub()
    module.weight = tf.Variable(2.0)
    module.__call__.get_concrete_function(tf.TensorSpec([None, 20, 30, 3]), False)
    tf.saved_model.save(module, "hub")
    backbone = loading.load(Path("hub").resolve())
    assert (backbone.size, len(backbone.layer.trainable_weights)) == ((20, 30), 1)
    assert backbone.layer(tf.fill((1, 20, 30, 3), 255.0) * backbone.front_end.scale).numpy().tolist() == [[2, 2, 2]]


@pytest.mark.slow
def test_a_hub_that_cannot_be_reached_gets_a_clear_message(pushed, tmp_path):
    with making.serving(lambda *request: (403, b"{}")) as address:
        result = subprocess.run(
            [sys.executable, "-m", "tfmill", "run", pushed.data, "--set", "train.model=hf://timm/resnet18.a1_in1k"],
            env={
                "HF_ENDPOINT": address,
                "HF_HOME": str(tmp_path / "hub"),
                "HOME": str(tmp_path),
                "PATH": os.environ["PATH"],
            },
            capture_output=True,
            text=True,
        )
    assert result.returncode == 2
    assert "Cannot load the pretrained model hf://timm/resnet18.a1_in1k" in result.stderr


@pytest.mark.slow
def test_imbalance_is_trained_for_and_scored_fairly():
    class_folders("data", ["bars"], [("train", 200), ("val", 20), ("test", 40)])
    class_folders("data", ["dots"], [("train", 8), ("val", 6), ("test", 4)])
    summary = tfmill.run("data", settings=FAST | {"gate.min.recall.dots": 0.75})
    assert (summary["status"], summary["metric"]) == ("pushed", "balanced_accuracy")
    assert 0 < making.card(summary["model"])["tuned"]["threshold"] < 1
    assert "The classes are balanced by sampling." in summary["trained"]["notes"]
    assert ["imbalanced" in summary["warnings"][0], "to score dots" in summary["warnings"][1]] == [True, True]


def test_the_threshold_follows_the_validation_data_into_the_prediction():
    labels = np.arange(100) % 2
    tuned = calibration.threshold(np.where(labels, 0.3, 0.1) + np.linspace(0, 0.05, 100), labels, "accuracy")
    assert 0.15 < tuned <= 0.31
    logits = np.log([[1 - p, p] for p in (tuned - 0.01, tuned + 0.01)])
    assert np.argmax(postprocessing.probabilities(logits, PostprocessParams(threshold=tuned)), 1).tolist() == [0, 1]
    assert calibration.threshold(labels * 0.8 + 0.1, labels, "accuracy") == pytest.approx(0.5)


@pytest.mark.parametrize("group_by", [r"^(part\d+)_", "part", "folder"])
def test_all_shots_of_a_part_stay_on_one_side(group_by):
    names = [f"p{part}/part{part}_{shot}.png" for part in range(20) for shot in range(4)]
    for seed, name in enumerate(names):
        put(f"data/{name}", noise(seed))
    rows = (f"{name},{'ab'[at % 2]},{at // 4}" for at, name in enumerate(names))
    put("data/labels.csv", "\n".join(["path,label,part", *rows]))
    train, held_out = (
        {r["source"].split("/")[0] for r in side} for side in converted("data", group_by=group_by)[1].values()
    )
    assert train and held_out and train.isdisjoint(held_out)


def test_a_loaded_classifier_gives_features_and_can_be_tuned_as_a_tf_hub_model(pushed):
    model = tf.saved_model.load(pushed.summary["model"])
    with tf.GradientTape() as tape:
        features = model(tf.constant(noise(0, (2, 12, 12, 3)) / 255, tf.float32))
    assert features.shape == (2, 128)
    assert tf.reduce_any(tape.gradient(features, model.trainable_variables)[0] != 0)
