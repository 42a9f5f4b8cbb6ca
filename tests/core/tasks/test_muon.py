import keras
import numpy as np
import tensorflow as tf

from tfmill.core.tasks.muon import MuonWithAdam


def moved(optimizer, *gradients):
    variable = keras.Variable(np.zeros(gradients[0].shape, np.float32))
    for gradient in gradients:
        optimizer.apply([tf.constant(gradient, tf.float32)], [variable])
    return variable.numpy()


def test_a_hidden_kernel_moves_about_as_far_along_its_gradients_weak_directions_as_along_the_strong():
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(72, 8)))[0]
    step = moved(MuonWithAdam(0.01), (directions * np.geomspace(100, 5, 8)).reshape(3, 3, 8, 8)).reshape(72, 8)
    along = -(step * directions).sum(0)
    assert 0 < along.max() < 2 * along.min()
    assert 0.001 < np.sqrt(np.mean(step**2)) < 0.003


def test_a_hidden_kernel_without_a_gradient_stays_where_it_is():
    assert not moved(MuonWithAdam(0.01), np.zeros((3, 3, 8, 8))).any()


def test_other_weights_take_adams_steps():
    for shape in ((8,), (3, 3, 1, 8)):
        gradients = np.random.default_rng(0).normal(size=(3, *shape))
        assert (moved(MuonWithAdam(0.01), *gradients) == moved(keras.optimizers.Adam(0.01), *gradients)).all()
