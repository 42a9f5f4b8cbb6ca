import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests import making_boxes
from tests.making_boxes import TINTS, painted
from tfmill.modalities.image.framing import NUMBERS, Framing
from tfmill.tasks.detection import decoding, geometry, heatmaps, losses, symmetry, views
from tfmill.tasks.detection.geometry import Detections, Objects
from tfmill.tasks.detection.heatmaps import DenseTargets
from tfmill.tasks.detection.network import DenseOutputs

MOVES = ("flip", "flip_vertical", "shift", "crop")


def objects_of(boxes, classes=None, crowds=()):
    ids = np.zeros(len(boxes), int) if classes is None else np.array(classes)
    return Objects(np.reshape(boxes, (-1, 4)).astype(float), ids, np.isin(np.arange(len(boxes)), crowds))


@pytest.mark.parametrize("names", [*((name,) for name in MOVES), MOVES])
@pytest.mark.parametrize("image_size", [(64, 96), (61, 90), (200, 300)])
def test_boxes_stay_on_their_objects_in_every_view(names, image_size):
    random = np.random.default_rng(0)
    pixels = np.zeros((*image_size, 3), np.uint8)
    pixels[9:29, 13:47] = TINTS["red"]
    seen = set()
    for _ in range(40):
        view = views.view(Framing((64, 96), names), pixels, objects_of([[13, 9, 47, 29]]), random.random(NUMBERS))
        assert view.pixels.shape == (64, 96, 3)
        if edges := painted(view.pixels, "red"):
            assert view.label.boxes[0] == pytest.approx(edges, abs=1.5)
            seen.add(tuple(edges))
        else:
            assert (geometry.sides(view.label.boxes).min(1) < 1.5).all()
    assert len(seen) > 1


def test_half_the_views_of_a_large_image_show_its_one_small_object():
    random = np.random.default_rng(0)
    framing = Framing((64, 64), MOVES)
    pixels = np.zeros((1000, 1000, 1), np.uint8)
    objects = objects_of([[700, 300, 712, 310]])
    shown = [len(views.view(framing, pixels, objects, random.random(NUMBERS)).label.boxes) for _ in range(200)]
    assert 0.4 < np.mean(shown) < 0.6


def perfect(targets):
    logits = np.log(targets.heat.clip(1e-6, 0.999) / (1 - targets.heat.clip(1e-6, 0.999)))
    return DenseOutputs(tf.constant(logits[None]), tf.constant(targets.distances[None]))


def loss_of(outputs, targets):
    return float(losses.per_image(outputs, DenseTargets(*(tf.constant(part[None]) for part in targets)))[0])


def test_hundreds_of_objects_come_back_from_their_targets():
    _, listed = making_boxes.blocks(np.random.default_rng(0), (640, 960), count=500)
    objects = objects_of([edges for _, *edges in listed], [name == "red" for name, *_ in listed])
    objects = objects._replace(classes=objects.classes.astype(int))
    outputs = perfect(heatmaps.encode(objects, (640, 960), 2))
    found = Detections.of_rows(decoding.candidates(outputs, (640, 960), 1000, 0.5).numpy()[0]).detected()
    assert sorted(zip(found.boxes.round().tolist(), found.classes, strict=True)) == sorted(
        zip(objects.boxes.tolist(), objects.classes, strict=True)
    )


def test_large_objects_do_not_crowd_out_a_faint_small_one():
    targets = heatmaps.encode(objects_of([[0, 0, 200, 200], [220, 220, 232, 232]]), (256, 256), 1)
    targets.heat[26:, 26:] *= 0.4
    found = Detections.of_rows(decoding.candidates(perfect(targets), (256, 256), 20, 0.3).numpy()[0])
    assert found.boxes.round().tolist() == [[0, 0, 200, 200], [220, 220, 232, 232]]


def test_suppression_keeps_what_the_greedy_method_does_within_each_class():
    random = np.random.default_rng(0)
    logits = random.normal(0, 1, (2, 8, 8, 2)).astype(np.float32)
    distances = random.uniform(8, 24, (2, 8, 8, 4)).astype(np.float32)
    rows = decoding.candidates(DenseOutputs(tf.constant(logits), tf.constant(distances)), (64, 64), 128, 0.5).numpy()
    x, y = np.meshgrid(*[np.arange(4, 64, 8)] * 2)
    for image, class_id in itertools.product(range(2), range(2)):
        boxes = (np.stack([x, y, x, y], -1) + distances[image] * [-1, -1, 1, 1]).reshape(-1, 4).clip(0, 64)
        of_class = tf.sigmoid(logits[image, ..., class_id].ravel()).numpy()
        kept = tf.image.non_max_suppression(boxes.astype(np.float32), of_class, 64, 0.5).numpy()
        found = Detections.of_rows(rows[image])
        assert 5 < len(kept) < 40
        assert found.scores[found.classes == class_id] == pytest.approx(of_class[kept])
        assert np.array_equal(found.is_detected, found.scores >= 0.5)


def test_a_detection_costs_on_background_and_nothing_in_a_crowd():
    alarm = perfect(heatmaps.encode(objects_of([[8, 8, 24, 24]]), (64, 64), 1))
    assert loss_of(alarm, heatmaps.encode(objects_of([]), (64, 64), 1)) > 1
    assert loss_of(alarm, heatmaps.encode(objects_of([[0, 0, 40, 40]], crowds=[0]), (64, 64), 1)) < 1e-3


def test_a_box_may_go_on_beyond_the_edge_of_a_view_and_nowhere_else():
    targets = heatmaps.encode(objects_of([[0, 16, 24, 40]]), (64, 64), 1)
    outputs = perfect(targets)
    further_left, further_right = (outputs._replace(distances=outputs.distances + 10 * np.eye(4)[at]) for at in (0, 2))
    assert loss_of(further_left, targets) == pytest.approx(loss_of(outputs, targets), abs=1e-4)
    assert loss_of(further_right, targets) > 0.5


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)])
def test_flipped_outputs_are_those_of_the_flipped_boxes(axes):
    box = np.array([[5.0, 9, 30, 22]])
    flipped_box = np.where(np.tile([1 in axes, 0 in axes], 2), [64, 48] * 2 - box[:, [2, 3, 0, 1]], box)
    outputs = perfect(heatmaps.encode(objects_of(box), (48, 64), 1)).flipped(axes)
    assert decoding.candidates(outputs, (48, 64), 10, 0.5).numpy()[0, :1, :4] == pytest.approx(flipped_box, abs=1e-3)


def scenes(pattern, place=lambda random, class_id: random.integers(0, 48, 2)):
    random = np.random.default_rng(0)
    for number in range(24):
        pixels = random.integers(0, 30, (64, 64, 1), np.uint8)
        top, left = place(random, number % 2)
        pixels[top : top + 16, left : left + 16, 0] += np.uint8(200) * pattern
        yield pixels, objects_of([[left, top, left + 16, top + 16]], [number % 2])


def test_flips_are_refused_for_arrows_and_for_classes_that_keep_to_a_side():
    rows, columns = np.indices((16, 16)) - 7.5
    disc = np.hypot(rows, columns) < 7
    arrow = np.abs(rows) < (7.5 - columns) / 2
    assert symmetry.unsafe_axes(scenes(disc)) == set()
    assert symmetry.unsafe_axes(scenes(arrow)) == {1}
    assert symmetry.unsafe_axes(scenes(arrow.T)) == {0}
    assert symmetry.unsafe_axes(scenes(disc, lambda random, class_id: (random.integers(48), 40 * class_id))) == {1}
