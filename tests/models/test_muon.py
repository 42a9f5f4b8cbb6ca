import keras
import numpy as np
import pytest
import tensorflow as tf

from tfmill.models.muon import MuonWithAdam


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
        adam = keras.optimizers.Adam(0.01, weight_decay=0.15, global_clipnorm=1)
        assert (moved(MuonWithAdam(0.01), *gradients) == moved(adam, *gradients)).all()


@pytest.mark.parametrize("shape", [(3, 3, 8, 8), (3, 3, 1, 8)])
def test_one_huge_gradient_does_not_steer_the_steps_after_it(shape):
    usual = np.random.default_rng(0).normal(size=shape) * 0.01
    calm, shaken = (moved(MuonWithAdam(0.01), *[usual] * 5, size * usual, *[usual] * 60) for size in (1, -1e6))
    assert (shaken * calm).sum() > 0.15 * (calm**2).sum()


def test_a_kernel_stops_growing():
    gradient = np.random.default_rng(0).normal(size=(3, 3, 8, 8))
    early, late = (np.linalg.norm(moved(MuonWithAdam(0.5), *[gradient] * steps)) for steps in (50, 100))
    assert late < 1.1 * early
