import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from tf2onnx import optimizer, tf_loader

from tfmill.serving.exports import onnx_conversion

WIDTH = 160
KERNELS = np.random.default_rng(0).normal(0, 0.1, (2, WIDTH, WIDTH)).astype(np.float32)
VALUES = np.random.default_rng(1).normal(size=(3, WIDTH)).astype(np.float32)


@pytest.fixture
def stacked_layers():
    """Two large kernels in one variable, as a transformer keeps its blocks."""
    kernels = tf.Variable(KERNELS)

    @tf.function(input_signature=[tf.TensorSpec([None, WIDTH])], autograph=False)
    def network(values):
        first, second = tf.unstack(kernels)
        return tf.nn.relu(values @ first) @ second

    yield network.get_concrete_function()  # a generator, so that the variable outlives the test


def assert_same_outputs(model):
    (outputs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(["outputs"], {"values": VALUES})
    np.testing.assert_allclose(outputs, np.maximum(VALUES @ KERNELS[0], 0) @ KERNELS[1], atol=1e-4)


def test_large_weights_bypass_grappler_and_end_as_plain_initializers(stacked_layers, monkeypatch):
    graph_sizes = []
    real = tf_loader.tf_optimize

    def measuring(inputs, outputs, graph_def):
        graph_sizes.append(graph_def.ByteSize())
        return real(inputs, outputs, graph_def)

    monkeypatch.setattr(tf_loader, "tf_optimize", measuring)
    model = onnx_conversion.convert(stacked_layers, "values", "outputs")
    assert max(graph_sizes) < KERNELS[0].nbytes
    assert [node.op_type for node in model.graph.node] == ["MatMul", "Relu", "MatMul"]
    assert [list(tensor.dims) for tensor in model.graph.initializer] == [[WIDTH, WIDTH]] * 2
    assert [tensor.name for tensor in model.graph.input] == ["values"]
    assert_same_outputs(model)


def test_an_optimizer_that_fails_halfway_does_not_stop_the_export(stacked_layers, monkeypatch):
    def damage(self, graph):
        graph.reset_nodes([])
        raise ValueError("cannot optimize this")

    monkeypatch.setattr(optimizer.ReshapeOptimizer, "_optimize", damage)
    assert_same_outputs(onnx_conversion.convert(stacked_layers, "values", "outputs"))
