"""What tags, numbers, masks and sound each need: their scores, trivial answers, thresholds and augmentations."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics

from tests import making_targets
from tests.making import noise
from tfmill.base import figures
from tfmill.config.settings import Train
from tfmill.modalities.audio import audio_codec, audio_ops
from tfmill.models import heads
from tfmill.tasks import overlap
from tfmill.tasks.headed.asker import Answers
from tfmill.tasks.inputs import mirrors
from tfmill.tasks.multilabel import labelled, thresholds
from tfmill.tasks.multilabel import scorer as tags
from tfmill.tasks.multilabel.layout import Tags
from tfmill.tasks.multilabel.learner import Tagger
from tfmill.tasks.regression import scorer as numbers
from tfmill.tasks.regression.layout import KNEE, Numbers
from tfmill.tasks.segmentation import patches, serving
from tfmill.tasks.segmentation import scorer as pixels
from tfmill.tasks.segmentation.layout import Masks

SHAPE = (16, 16, 3), "stretch"


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_scores_of_tags_are_scikit_learns(random):
    marks = random.random((200, 3)) < [0.5, 0.2, 0.05]
    columns = tags.compare(chances := (0.4 * marks + 0.6 * random.random(marks.shape)).round(1), marks)
    assert tags.macro_f1(columns) == pytest.approx(metrics.f1_score(marks, chances >= 0.5, average="macro"))
    assert tags.mean_precision(columns) == pytest.approx(metrics.average_precision_score(marks, chances))


def test_a_tagger_must_beat_the_frequencies(random):
    marks, scorer = random.random((200, 3)) < [0.9, 0.6, 0.1], tags.Scores(Tags(("a", "b", "c"), *SHAPE))
    answers = (np.tile(marks.mean(0), (200, 1)), np.ones(marks.shape), random.random(marks.shape), marks * 0.4, marks)
    assert [scorer.beats_trivial(tags.compare(one, marks)).passed for one in answers] == [False] * 4 + [True]


def test_a_lost_tag_shows_and_so_does_a_loss_that_a_new_tag_would_hide(random):
    marks, names = random.random((400, 3)) < 0.3, ("a", "b", "new")
    before = tags.compare(marks * [1.0, 1, 0], marks)

    def found(chances):
        return list(overlap.collapses(tags.compare(chances, marks), before, names, names[:2], "f1", "version 1", 0))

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
    tagger = SimpleNamespace(labels=marks, context=SimpleNamespace(train=SimpleNamespace(where=np.flatnonzero)))
    unseen = Answers(np.zeros((30, 1), bool), np.linspace(-9, -6, 30)[:, None], None)
    ask = lambda chosen, labels: Answers(labels, np.full((len(chosen), 1), seen), None)  # noqa: E731
    assert low <= Tagger._with_training_examples(tagger, [None], unseen, ask)[0] <= high


def test_a_head_finds_a_tag_that_one_spot_shows(random):
    marks, grids = random.random((200, 2)) < 0.4, random.normal(size=(200, 100, 8)).astype(np.float16)
    grids[np.arange(200), random.integers(0, 100, 200), :2] += 8 * marks
    data = labelled.Tagged.of(marks, np.arange(200), 2, Train())
    assert (
        data.score(heads.pooled(grids.mean(1), data).unseen)
        < 0.8
        < 0.95
        < data.score(heads.spots(grids, data, int).unseen)
    )


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_numbers_are_judged_the_same_in_any_unit(unit, random):
    layout, values = Numbers(5 * unit, unit, "", *SHAPE), random.lognormal(1.5, 1, 100) * unit
    assert layout.unscaled(np.exp(layout.scaled(values) / KNEE)) == pytest.approx(values, rel=1e-9)
    answers = (np.full(100, np.median(values)), random.permutation(values), values * 1.1)
    checks = [numbers.Scores(layout).beats_trivial({"label": values, "predicted": one}) for one in answers]
    assert [check.passed for check in checks] == [False, False, True]
    assert float(figures.rounded(1.2 * unit, [unit, 1.4 * unit])) == pytest.approx(1.2 * unit, rel=0.01)


def test_a_mirror_is_used_for_a_number_only_where_it_is_seen_to_keep_it(random):
    angles = random.uniform(-0.7, 0.7, 300)
    lines = np.stack([making_targets.slanted(angle, random) for angle in angles])
    assert (mirrors.keeps_numbers(lines, angles), mirrors.keeps_numbers(lines, np.abs(angles))) == (False, True)
    assert not mirrors.keeps_numbers(noise(0, lines.shape), angles)
    assert not mirrors.keeps_tags(lines, np.stack([angles > 0.2, np.abs(angles) > 0.3], 1))
    assert mirrors.keeps_tags(lines, np.abs(angles)[:, None] > 0.3)


def test_ignored_pixels_count_for_nothing_in_the_iou(random):
    truth, said = np.uint8([0, 1, 2, 255])[random.integers(0, 4, (9, 9))], random.integers(0, 3, (9, 9), np.uint8)
    wanted = metrics.jaccard_score(truth[truth < 255], said[truth < 255], average="macro")
    assert pixels.miou(pixels.stacked([pixels.compare(said, truth, 3)])) == pytest.approx(wanted)


@pytest.mark.parametrize("share", [0.01, 0.5])
def test_a_segmenter_must_beat_all_background_and_chance(share, random):
    truths, scorer = np.uint8(random.random((20, 64, 64)) < share), pixels.Scores(Masks(("a", "b"), *SHAPE))

    def passes(answers):
        own, shuffled = (list(map(pixels.compare, answers, some, [2] * 20)) for some in (truths, np.roll(truths, 7, 0)))
        return scorer.beats_trivial(pixels.stacked(own, shuffled)).passed

    assert list(map(passes, (truths * 0, truths * 0 + 1, truths[::-1], truths))) == [False, False, False, True]


def test_a_patch_keeps_its_mask_its_pixels_and_its_hints_aligned(random):
    cells = np.arange(24, dtype=np.uint8).reshape(4, 6)
    mask, seen = cells.repeat(16, 0).repeat(16, 1), set()
    for numbers_ in random.random((200, 12), np.float32):
        ids, colours, hints = patches.cut([mask, mask[..., None], cells[..., None]], 0, (32, 48), {0, 1}, numbers_)
        assert (ids.shape, (ids == colours[..., 0]).all(), (ids[::16, ::16] == hints[..., 0]).all()) == (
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
    assert (patches.sided(lungs), patches.sided(spots)) == ({1}, set())


def test_an_enlarged_answer_has_no_id_between_two_others():
    assert set(serving.enlarged(tf.one_hot([[0, 2], [2, 0]], 3), tf.constant([31, 57])).numpy().flat) == {0, 2}


@pytest.mark.parametrize("samples", [1, 1500, 2000, 9000])
def test_a_served_clip_is_fitted_and_heard_as_in_training(samples, random):
    waveform = np.float32(random.uniform(-1, 1, samples) * np.hanning(samples + 2)[1:-1])
    fitted = audio_codec.fit(waveform, 2000)
    assert np.array_equal(audio_ops.fit(tf.constant(waveform), 2000), fitted)
    ours, theirs = (way(tf.constant(fitted[None]), 8000) for way in (audio_ops.portable_log_mel, audio_ops.log_mel))
    np.testing.assert_allclose(ours, theirs, atol=1e-2)
