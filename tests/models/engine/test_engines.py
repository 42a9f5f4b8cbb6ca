import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests import backbones
from tests.estimators import classifier_spec
from tests.making import put
from tfmill.base import InputError
from tfmill.io import files
from tfmill.modalities.image.image_modality import ImageModality
from tfmill.models.engine import choice, on_openvino, quantization
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.engine.on_openvino import OpenVinoEngine
from tfmill.models.engine.on_tensorflow import TensorFlowEngine

MODALITY = ImageModality(classifier_spec(backbones.SHAPE).input)
PIXELS = backbones.pixels(11)


@pytest.fixture(scope="module")
def function(tmp_path_factory):
    extractor = backbones.extractor(tmp_path_factory.mktemp("tiny"))
    yield extractor.graph  # whose variables live as long as the extractor


@pytest.fixture(scope="module")
def graph(function):
    return BackboneGraph.of_function(function)


def relative_error(found, expected):
    return np.sqrt(np.square(found - expected).mean() / np.var(expected, 0).mean())


@pytest.mark.parametrize("name", ["float32", "tensorflow"])
def test_an_exact_engine_gives_the_backbones_own_features_and_maps(function, graph, name):
    engine = choice.obtain(graph, MODALITY, name)
    expected = function(PIXELS.astype(np.float32))
    assert engine.title == {"float32": "OpenVINO in float32", "tensorflow": "TensorFlow on 2 CPUs"}[name]
    for found, count in ((engine.run(PIXELS, True), 11), (engine.run_soon(PIXELS[:1], True), 1)):
        np.testing.assert_allclose(found.pooled, expected.pooled[:count], atol=1e-4)
        np.testing.assert_allclose(found.maps, expected.map[:count], atol=1e-4)
    assert engine.run(PIXELS, False).maps.size == 0


def test_every_device_gets_a_share_of_a_batch(graph, monkeypatch):
    engine = TensorFlowEngine(graph, tf.config.list_logical_devices("CPU"))
    used = []
    for _ in range(2):
        on_device = engine._free.get()
        engine._free.put(lambda values, run=on_device: used.append((outputs := run(values))[0].device) or outputs)
    engine.run(PIXELS, False)
    assert sorted(device[-5:] for device in used) == ["CPU:0", "CPU:1"]


@pytest.mark.skipif("int8" not in choice.precisions("int8", choice._cpu_flags()), reason="this CPU has no VNNI")
def test_int8_keeps_the_features_whatever_the_batch_and_is_compiled_once(function, graph, monkeypatch):
    engine = choice.obtain(graph, MODALITY, "int8")
    pooled = engine.run(PIXELS, False).pooled
    assert engine.title == "OpenVINO in int8"
    assert 1e-4 < relative_error(pooled, function(PIXELS.astype(np.float32)).pooled.numpy()) < 0.05

    monkeypatch.setattr(OpenVinoEngine, "compile", None)
    again = choice.obtain(graph, MODALITY, "int8")
    np.testing.assert_array_equal(again.run(PIXELS[3:4], False).pooled, pooled[3:4])


def test_only_dense_layers_are_quantized_and_not_the_resizing():
    extractor = backbones.extractor()
    large = type(extractor)(extractor.backbone, (96, 96, 3), (70, 70))
    layers = quantization.dense_layers(on_openvino.read(BackboneGraph.of_function(large.graph)))
    assert [list(layer.input_value(1).shape) for layer in layers] == [[64, 192], [64, 64], [64, 128], [128, 64]]


def test_a_precision_that_spoils_the_features_is_passed_over(graph, monkeypatch):
    monkeypatch.setattr(choice, "_LARGEST_ERROR", 1e-5)
    assert choice.obtain(graph, MODALITY, "int8").title == "OpenVINO in float32"


def test_a_damaged_compiled_engine_is_built_again(graph):
    expected = choice.obtain(graph, MODALITY, "float32").run(PIXELS, False).pooled
    (file,) = (files.cache_folder() / "engines").iterdir()
    file.write_bytes(file.read_bytes()[:-4096] + bytes(4096))
    np.testing.assert_array_equal(choice.obtain(graph, MODALITY, "float32").run(PIXELS, False).pooled, expected)


def test_a_graph_that_openvino_cannot_read_runs_on_tensorflow():
    function = tf.function(lambda values: tf.math.digamma(tf.reduce_mean(values, [1, 2])))
    function = function.get_concrete_function(tf.TensorSpec([None, *backbones.SHAPE]))
    engine = choice.obtain(BackboneGraph.of_function(function), MODALITY, "int8")
    assert engine.title.startswith("TensorFlow")
    np.testing.assert_allclose(engine.run(PIXELS, True).pooled, function(PIXELS.astype(np.float32)), rtol=1e-5)


def test_a_graphs_key_follows_its_weights_and_its_view_and_not_its_names(graph):
    extractor = backbones.extractor()
    assert BackboneGraph.of_function(extractor.graph).key == graph.key
    graph.write(Path("graph"))
    assert BackboneGraph.read(Path("graph")).key == graph.key
    smaller = type(extractor)(extractor.backbone, backbones.SHAPE, (42, 42))
    assert BackboneGraph.of_function(smaller.graph).key != graph.key
    extractor.backbone.layer.last_norm[1].assign_add(np.ones(backbones.WIDTH))
    assert BackboneGraph.of_function(extractor.graph).key != graph.key


@pytest.mark.parametrize(
    ("fastest", "flags", "expected"),
    [
        ("int8", "avx2", ["float32"]),
        ("int8", "avx2 avx512_vnni", ["int8", "float32"]),
        ("int8", "avx512_vnni avx512_bf16", ["int8", "bfloat16", "float32"]),
        ("bfloat16", "avx512_vnni avx512_bf16", ["bfloat16", "float32"]),
        ("bfloat16", "avx_vnni", ["float32"]),
    ],
)
def test_a_cpu_gets_only_the_precisions_that_it_has_instructions_for(fastest, flags, expected):
    assert choice.precisions(fastest, frozenset(flags.split())) == expected


def test_the_variable_limits_the_engine(monkeypatch):
    assert (choice.requested(is_exact=False), choice.requested(is_exact=True)) == ("int8", "float32")
    monkeypatch.setenv("TFMILL_ENGINE", "tensorflow")
    assert choice.requested(is_exact=True) == "tensorflow"
    monkeypatch.setenv("TFMILL_ENGINE", "float")
    with pytest.raises(InputError, match="TFMILL_ENGINE must be one of int8, bfloat16, float32, tensorflow"):
        choice.requested(is_exact=False)


def test_openvinos_telemetry_is_never_imported_even_if_it_is_installed():
    put("site/openvino_telemetry/__init__.py", "raise SystemExit(7)")

    def status(module):
        return subprocess.run(
            [sys.executable, "-c", f"import {module}"], env=os.environ | {"PYTHONPATH": "site"}
        ).returncode

    ours = "tfmill.workarounds.openvino_import"
    assert (status("openvino"), status(ours), status(f"{ours}, openvino; openvino.convert_model")) == (7, 0, 7)
