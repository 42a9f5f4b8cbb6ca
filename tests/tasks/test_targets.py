"""What multi-label, regression, segmentation and audio each need: their metrics, baselines, thresholds and augmentations."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from sklearn import metrics

from tests import making_targets
from tests.making import noise
from tfmill.base import number_format
from tfmill.config.settings import Train
from tfmill.data.record_spec import RecordSpec
from tfmill.modalities.audio import audio_codec, audio_ops
from tfmill.modalities.image import flipping, patches
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.models import linear_head, multiple_instance
from tfmill.models.network_runner import LabelledOutputs
from tfmill.store.records import Examples
from tfmill.tasks import overlap
from tfmill.tasks.metrics import RivalScores
from tfmill.tasks.multilabel import metrics as tags
from tfmill.tasks.multilabel import thresholds
from tfmill.tasks.multilabel.estimator import MultiLabelEstimator
from tfmill.tasks.multilabel.probe_labels import MultiHotLabels
from tfmill.tasks.multilabel.target import MultiLabelTarget
from tfmill.tasks.regression.metrics import RegressionMetrics
from tfmill.tasks.regression.target import RegressionTarget
from tfmill.tasks.segmentation import masks, objective
from tfmill.tasks.segmentation import metrics as pixels
from tfmill.tasks.segmentation.target import SegmentationTarget


def spec(target):
    return RecordSpec("a task", ImageSpec((16, 16, 3), "stretch"), target)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_scores_of_tags_are_scikit_learns(random):
    marks = random.random((200, 3)) < [0.5, 0.2, 0.05]
    columns = tags.compare(chances := (0.4 * marks + 0.6 * random.random(marks.shape)).round(1), marks)
    assert tags.macro_f1(columns) == pytest.approx(metrics.f1_score(marks, chances >= 0.5, average="macro"))
    assert tags.mean_average_precision(columns) == pytest.approx(metrics.average_precision_score(marks, chances))


def test_a_multilabel_model_must_beat_the_frequencies(random):
    marks, scorer = (
        random.random((200, 3)) < [0.9, 0.6, 0.1],
        tags.MultiLabelMetrics(spec(MultiLabelTarget(("a", "b", "c")))),
    )
    answers = (np.tile(marks.mean(0), (200, 1)), np.ones(marks.shape), random.random(marks.shape), marks * 0.4, marks)
    assert [scorer.beats_baseline(tags.compare(one, marks)).passed for one in answers] == [False] * 4 + [True]


def test_a_lost_tag_shows_and_so_does_a_loss_that_a_new_tag_would_hide(random):
    marks, names = random.random((400, 3)) < 0.3, ("a", "b", "new")
    before = tags.compare(marks * [1.0, 1, 0], marks)

    def found(chances):
        return list(
            overlap.collapses(tags.compare(chances, marks), RivalScores("version 1", before, names[:2]), names, "f1", 0)
        )

    assert found(marks * 1.0) == []
    assert "the f1 of b is 0" in found(marks * [1.0, 0, 1])[0]
    assert "the mean f1 of what version 1 knows" in found(marks * (random.random(marks.shape) > [0.3, 0.3, 0]))[0]


def test_a_threshold_goes_where_a_rare_tag_needs_it(random):
    marks = np.arange(1000) < 30
    assert -5 < thresholds.tune(np.where(marks, -3, -7) + random.normal(0, 0.5, 1000), marks) < -4
    assert thresholds.tune(random.random(1000), np.arange(1000) < 2) is None


@pytest.mark.parametrize(("seen", "low", "high"), [(-1, -6, -1), (9, 0, 0)])
def test_a_tag_that_validation_lacks_borrows_from_training_and_only_downwards(seen, low, high):
    marks = np.arange(20)[:, None] < 5
    train = Examples([], pa.table({"label": np.where(marks[:, 0], "0", "")}))
    held_out = LabelledOutputs(np.zeros((30, 1), bool), np.linspace(-9, -6, 30)[:, None], None)

    def run(examples, labels):
        return LabelledOutputs(labels, np.full((len(examples), 1), seen), None)

    estimator = MultiLabelEstimator(MultiLabelTarget(("rare",)), None)
    assert low <= estimator._with_training_examples([None], held_out, run, train)[0] <= high


def test_a_head_finds_a_tag_that_one_spot_shows(random):
    marks, grids = random.random((200, 2)) < 0.4, random.normal(size=(200, 100, 8)).astype(np.float16)
    grids[np.arange(200), random.integers(0, 100, 200), :2] += 8 * marks
    data = MultiHotLabels.of(marks, np.arange(200), 2, Train())
    assert (
        data.score(linear_head.fit(grids.mean(1), data).out_of_fold_logits)
        < 0.8
        < 0.95
        < data.score(multiple_instance.fit(grids, data, int).out_of_fold_logits)
    )


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_numbers_are_judged_the_same_in_any_unit(unit, random):
    target, values = RegressionTarget(5 * unit, unit, ""), random.lognormal(1.5, 1, 100) * unit
    assert target.unscaled(target.scaled(values)) == pytest.approx(values, rel=1e-9)
    answers = (np.full(100, np.median(values)), random.permutation(values), values * 1.1)
    checks = [RegressionMetrics(spec(target)).beats_baseline({"label": values, "predicted": one}) for one in answers]
    assert [check.passed for check in checks] == [False, False, True]
    assert float(number_format.score(1.2 * unit, [unit, 1.4 * unit])) == pytest.approx(1.2 * unit, rel=0.01)


def test_a_mirror_is_used_for_a_number_only_where_it_is_seen_to_keep_it(random):
    angles = random.uniform(-0.7, 0.7, 300)
    lines = np.stack([making_targets.slanted(angle, random) for angle in angles])
    assert (flipping.mirror_keeps_values(lines, angles), flipping.mirror_keeps_values(lines, np.abs(angles))) == (
        False,
        True,
    )
    assert not flipping.mirror_keeps_values(noise(0, lines.shape), angles)
    assert not flipping.mirror_keeps_labels(lines, np.stack([angles > 0.2, np.abs(angles) > 0.3], 1))
    assert flipping.mirror_keeps_labels(lines, np.abs(angles)[:, None] > 0.3)


def test_ignored_pixels_count_for_nothing_in_the_iou(random):
    truth, said = np.uint8([0, 1, 2, 255])[random.integers(0, 4, (9, 9))], random.integers(0, 3, (9, 9), np.uint8)
    wanted = metrics.jaccard_score(truth[truth < 255], said[truth < 255], average="macro")
    assert pixels.miou(pixels.as_columns([pixels.pixel_counts(said, truth, 3)])) == pytest.approx(wanted)


@pytest.mark.parametrize("share", [0.01, 0.5])
def test_a_segmenter_must_beat_all_background_and_chance(share, random):
    truths, scorer = (
        np.uint8(random.random((20, 64, 64)) < share),
        pixels.SegmentationMetrics(spec(SegmentationTarget(("a", "b")))),
    )

    def passes(answers):
        own, shuffled = (
            list(map(pixels.pixel_counts, answers, some, [2] * 20)) for some in (truths, np.roll(truths, 7, 0))
        )
        return scorer.beats_baseline(pixels.as_columns(own) | {"shuffled": np.stack(shuffled)}).passed

    assert list(map(passes, (truths * 0, truths * 0 + 1, truths[::-1], truths))) == [False, False, False, True]


def test_a_patch_keeps_its_mask_its_pixels_and_its_features_aligned(random):
    cells = np.arange(24, dtype=np.uint8).reshape(4, 6)
    mask, seen = cells.repeat(16, 0).repeat(16, 1), set()
    for numbers in random.random((200, 12), np.float32):
        corner = objective.patch_corner(mask, 0, (32, 48), numbers)
        flipped = np.flatnonzero(numbers[:2] < 0.5).tolist()
        ids, colours, coarse = patches.cut([mask, mask[..., None], cells[..., None]], corner, (32, 48), flipped)
        assert (ids.shape, (ids == colours[..., 0]).all(), (ids[::16, ::16] == coarse[..., 0]).all()) == (
            (32, 48),
            True,
            True,
        )
        seen.add(ids.tobytes())
    assert len(seen) > 40  # of 12 places, each four ways


def test_classes_that_keep_to_one_side_are_not_flipped_across(random):
    lungs = np.zeros((40, 32, 32), np.uint8)
    lungs[:, 8:24, 4:12], lungs[:, 8:24, 20:28] = 1, 2
    spots = [making_targets.marked(random, (32, 32))[1] for _ in range(40)]
    assert (objective.one_sided_axes(lungs), objective.one_sided_axes(spots)) == ({1}, set())


def test_an_enlarged_prediction_has_no_id_between_two_others():
    assert set(masks.from_logits(tf.one_hot([[0, 2], [2, 0]], 3), tf.constant([31, 57])).numpy().flat) == {0, 2}


@pytest.mark.parametrize("samples", [1, 1500, 2000, 9000])
def test_a_served_clip_is_fitted_and_heard_as_in_training(samples, random):
    waveform = np.float32(random.uniform(-1, 1, samples) * np.hanning(samples + 2)[1:-1])
    fitted = audio_codec.fit(waveform, 2000)
    assert np.array_equal(audio_ops.fit(tf.constant(waveform), 2000), fitted)
    ours, theirs = (way(tf.constant(fitted[None]), 8000) for way in (audio_ops.portable_log_mel, audio_ops.log_mel))
    np.testing.assert_allclose(ours, theirs, atol=1e-2)
