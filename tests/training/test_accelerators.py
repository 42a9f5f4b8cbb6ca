"""What a GPU or TPU would be given, run on the CPU."""

import json
import os
import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import config

import tfmill
from tests import making, tiny_audio
from tests.estimators import objective_for
from tests.making import FAST, LINEAR, class_folders, converted, put
from tests.processes import BIN, ROOT, call, finish, start
from tests.tasks.classification import tiny
from tests.training.test_scaling import TASKS
from tfmill import InputError, tasks
from tfmill.base import events, pci
from tfmill.config import shipping
from tfmill.config.settings import Train
from tfmill.models.backbones import loading
from tfmill.models.gradient_descent import ModelConfig
from tfmill.pipelines import node
from tfmill.store.records import Records
from tfmill.training import cluster, gpus, hardware, train
from tfmill.training.job import Job
from tfmill.training.stepper import Stepper

POOLING = "import keras\ndef net(input_shape, num_classes):\n    L = keras.layers\n    return keras.Sequential([L.Conv2D(4, 3), L.MaxPool2D(3, 2), L.Flatten(), L.Dense(num_classes)])"
AMPERE, TURING = (8, 0), (7, 5)


@pytest.fixture
def gpu(monkeypatch):
    """TensorFlow reports one GPU of a generation, which is the CPU. All that tfmill makes of that is real."""

    def plug_in(generation):
        physical, logical = tf.config.list_physical_devices("CPU"), tf.config.list_logical_devices("CPU")[:1]
        monkeypatch.setattr(gpus, "visible", lambda: physical)
        monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind=None: logical)
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: {"compute_capability": generation})

    yield plug_in
    config.disable_op_determinism()


def first_steps(constants, **settings):
    recipe = tfmill.load_recipe("data", settings={"train": {"preset": "quick", "epochs": 1, **settings}})
    model = tasks.restore(Records.open(Path("out")).description).model
    resolved = loading.fetch(model.resolve(100, recipe.train, None), model.FROM_SCRATCH)
    runtime, data = train.prepare(Job(recipe.to_json(), "out", constants, "model", chosen=resolved.to_dict()))
    objective = objective_for(data)
    network = runtime.build(objective.config)
    before = [weight.numpy() for weight in network.trainable_weights]
    loop = runtime.make_loop(objective, network, tf.summary.create_noop_writer())
    noise = np.random.default_rng(0).random((8, objective.RANDOM_NUMBERS), np.float32)
    batch = loop.stepper.distribute(np.arange(8), noise, 0)
    for _ in range(12):  # float16 skips its first few
        assert np.isfinite(float(loop.stepper(batch).mean))
        if any((old != new.numpy()).any() for old, new in zip(before, network.trainable_weights, strict=True)):
            break
    else:
        pytest.fail("No step changed a weight.")
    assert np.isfinite(float(loop.stepper(batch).mean))
    return runtime, objective.config


@pytest.mark.parametrize(
    ("task", "model", "generation"),
    [
        ("classification", "fast", AMPERE),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (
                ("classification", "fast", TURING),
                ("classification", "linear", AMPERE),
                ("classification", "dense", TURING),
                ("classification", "own.py:net", AMPERE),
                ("classification", "./dinov2", AMPERE),
                ("restoration", "local", AMPERE),
                ("restoration", "global", TURING),
                ("transcription", "convolutions", AMPERE),
                ("transcription", "convolutions", TURING),
                ("sound", "./whisper", AMPERE),
                ("sound", "./wav2vec2", TURING),
            )
        ),
    ],
)
def test_each_model_trains_with_the_settings_of_a_gpu(task, model, generation, gpu):
    make, constants = TASKS[task]
    converted(making.pairs("data", sizes=[(24, 24)]) if model == "global" else make())
    put("own.py", POOLING)
    tiny.dinov2(Path("dinov2"))
    tiny_audio.whisper("whisper")
    tiny_audio.wav2vec2("wav2vec2")
    gpu(generation)
    config.enable_op_determinism()  # as an earlier run may leave it
    runtime, model_config = first_steps(constants, model=model)
    assert (runtime.machine.title, runtime.compiles) == ("one GPU", True)
    if model_config.mixed_precision:
        assert runtime.precision == {AMPERE: "bfloat16", TURING: "float16"}[generation]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["convolutions", "./wav2vec2"])
def test_speech_of_fifteen_seconds_a_clip_trains_with_the_settings_of_a_gpu(model, gpu):
    random = np.random.default_rng(0)
    for number in range(20):
        text = " ".join("".join(random.choice(list("a<z"), 4)) for _ in range(22))
        put(f"data/{number}.wav", making.sound(making.spoken(text, seed=number)))
        put(f"data/{number}.txt", text)
    converted("data")
    assert Records.open(Path("out")).everything.column("seconds").min() > 14.5
    tiny_audio.wav2vec2("wav2vec2")
    gpu(AMPERE)
    runtime, _ = first_steps(TASKS["transcription"][1], model=model)
    assert runtime.compiles


def test_without_xla_a_gpus_operations_are_deterministic(gpu):
    gpu(AMPERE)
    assert (hardware.set_up(Train(xla=False)).xla, config.is_op_determinism_enabled()) == (False, True)


@pytest.mark.parametrize("replica", [0, 1])
def test_a_float16_step_is_skipped_whichever_replica_overflows(replica):
    class Scaled:
        config = ModelConfig("scaled", build=None, epochs=1, batch_size=2)
        data = type("Data", (), {"settings": Train()})
        has_many_shapes = False

        def batch(self, rows, noise, epoch):
            return noise

        def losses(self, network, batch):
            return tf.cast(network(batch), tf.float32)

    strategy = hardware.set_up(Train(strategy="mirrored")).strategy
    with strategy.scope(), hardware.precision("float16"):
        network = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer="zeros")])
        network.optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0), 1024.0)
        network.optimizer.build(network.trainable_variables)
    stepper, values = Stepper(strategy, Scaled(), network), np.ones((2, 1), np.float32)
    overflowing = values.copy()
    overflowing[replica] = 1000
    stepper(stepper.distribute(np.arange(2), overflowing, 0))
    assert [weight.item() for weight in network.get_weights()] == [0, 0]
    stepper(stepper.distribute(np.arange(2), values, 0))
    assert [weight.item() for weight in network.get_weights()] == [-1, -1]


def test_a_cluster_that_was_asked_for_a_gpu_does_not_train_on_the_cpu(pushed, rerun):
    settings = FAST | LINEAR | {"cloud.accelerator": "nvidia.com/gpu"}
    packed = shipping.pack(tfmill.load_recipe(pushed.data, workdir="work", settings=settings))
    steps = pushed.summary["steps"]
    state = {"examples": steps["ExampleGen"]["folder"], "transform_graph": steps["Transform"]["folder"]}
    with pytest.raises(InputError, match=r"is nvidia\.com/gpu, and TensorFlow would train on the CPU"):
        node.main("Trainer", packed, json.dumps(state), "state")


def card(monkeypatch, **attributes):
    for name, value in attributes.items():
        put(f"pci/0000:00:04.0/{name}", f"{value}\n")
    monkeypatch.setattr(pci, "DEVICES", Path("pci"))


@pytest.mark.parametrize(("visible", "count"), [("0", 1), ("-1", 0)])
def test_a_gpu_that_tensorflow_cannot_see_is_warned_of(visible, count, monkeypatch):
    card(monkeypatch, vendor="0x10de", **{"class": "0x030200"})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    listener, warnings = events.Listener(), []
    listener.warn = warnings.append
    with events.listening(listener):
        hardware.set_up(Train())
    assert len([one for one in warnings if "cannot see" in one]) == count


def test_each_local_worker_gets_gpus_of_its_own(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: range(4))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,5,GPU-a,2")
    assert [one["CUDA_VISIBLE_DEVICES"] for one in gpus.worker_environments(2, None)] == ["7,5", "GPU-a,2"]
    assert [one["CUDA_VISIBLE_DEVICES"] for one in gpus.worker_environments(3, 1)] == ["7", "5", "GPU-a"]
    with pytest.raises(InputError, match="5 workers need 5 GPUs"):
        gpus.worker_environments(5, None)


@pytest.mark.parametrize(("workers", "hidden"), [(1, []), (2, [([], "GPU")])])
def test_the_parent_of_workers_keeps_off_the_gpu(workers, hidden, gpu, monkeypatch):
    gpu(AMPERE)
    calls = []
    monkeypatch.setattr(gpus, "_left_to_workers", False)
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *arguments: calls.append(arguments))
    gpus.leave_to_workers(Train(workers=workers))
    assert (calls, gpus.are_left_to_workers()) == (hidden, bool(hidden))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_pips_cusolver_is_found_by_its_name():
    name = "libcusolver.so.11"
    library = put(f"site/nvidia/cusolver/lib/{name}", b"")
    call("cc", "-shared", f"-Wl,-soname,{name}", "-o", library, put("stub.c", "int stub(void) { return 18; }"))
    put("nvidiactl", b"")
    code = f"import ctypes; from tfmill.workarounds import cuda; cuda._DRIVERS = ['nvidiactl']; cuda.prepare(); print(ctypes.CDLL({name!r}).stub())"
    assert call(sys.executable, "-c", code, env=os.environ | {"PYTHONPATH": "site"}) == "18\n"


def test_a_tpu_without_its_tensorflow_is_refused_before_any_work(monkeypatch):
    card(monkeypatch, vendor="0x1ae0", device="0x0042")  # Google's network card
    assert cluster.choose_strategy(Train()) == "auto"
    card(monkeypatch, device="0x0063")
    with pytest.raises(InputError, match="cannot train on a TPU"):
        tfmill.run(workdir="work")
    assert (Path("work").exists(), cluster.choose_strategy(Train(strategy="one"))) == (False, "one")


@pytest.mark.slow
def test_a_worker_on_tensorflow_tpu_trains_a_model_that_the_pipeline_pushes():
    """Without libtpu, which would look for chips and a metadata server. This build has no XLA for CPUs."""
    (pin,) = (
        line for line in (ROOT / "requirements-tpu.txt").read_text().splitlines() if line.startswith("tensorflow")
    )
    call(BIN / "uv", "pip", "install", "--no-config", "--python", sys.executable, "--no-deps", "--target", "tpu", pin)
    environment = os.environ | {cluster.TPU_PACKAGES: str(Path("tpu").resolve())}
    summary, _ = finish(start("run", class_folders("data"), *making.FAST_FLAGS, env=environment))
    (graph,) = SavedModel.FromString(Path(summary["model"], "saved_model.pb").read_bytes()).meta_graphs
    assert (summary["status"], graph.meta_info_def.tensorflow_version) == ("pushed", "2.20.0")
    assert summary["metrics"]["accuracy"] > 0.9
