"""Each of the gate's rules, on made-up per-example scores."""

from dataclasses import replace

import numpy as np
import pytest

from tfmill.config.settings import Gate
from tfmill.data.record_spec import RecordSpec
from tfmill.evaluation.gate.candidate import Candidate, ExampleScores, LeakCounts, ReferenceModel, SpanExamples
from tfmill.evaluation.gate.verdict import judge
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.tasks.classification.metrics import ClassificationMetrics
from tfmill.tasks.classification.target import ClassificationTarget
from tfmill.tasks.multilabel import metrics as multilabel
from tfmill.tasks.multilabel.target import MultiLabelTarget
from tfmill.tasks.restoration.metrics import RestorationMetrics
from tfmill.tasks.segmentation import metrics as segmentation
from tfmill.tasks.segmentation.target import SegmentationTarget
from tfmill.tasks.transcription import metrics as transcription

IMAGE = ImageSpec((8, 8, 1), "stretch")
CLASSES = ("good", "scratch", "crack")
SPEC = RecordSpec("classification", IMAGE, ClassificationTarget(CLASSES))
UNUSED_SPEC = RecordSpec("", None, None)  # for metrics whose rules read nothing from it
LABELS = np.arange(120) % 3
EVERY = np.ones(120, bool)


class WithoutCurves(ClassificationMetrics):
    """pr_auc takes most of the time, and no rule depends on it."""

    def definitions(self):
        return {name: metric for name, metric in super().definitions().items() if name != "pr_auc"}


def candidate(metrics, columns, metric_name, groups=None, gate=None, **fields):
    count = len(next(iter(columns.values())))
    scores = ExampleScores(columns, np.arange(count) if groups is None else groups)
    return Candidate(metrics, gate or Gate(), metric_name, scores, **fields)


def classifier(predicted, labels=LABELS, metric_name="accuracy", **fields):
    columns = {"label": labels, "predicted": predicted}
    return candidate(WithoutCurves(SPEC), columns, metric_name, learned_classes=CLASSES, **fields)


def reference(predicted, labels=LABELS, **fields):
    columns = {"label": labels, "predicted": predicted}
    return replace(ReferenceModel(1, "version 1", SPEC, CLASSES, EVERY, EVERY, EVERY, columns), **fields)


def wrong_on(rows):
    predicted = LABELS.copy()
    predicted[rows] = (predicted[rows] + 1) % 3
    return predicted


def failed(model, references=()):
    return {check.name: check.text for check in judge(model, references).checks if not check.passed}


def test_a_sound_model_passes_without_a_caveat():
    verdict = judge(classifier(wrong_on(slice(6))), [reference(wrong_on(slice(6, 12)))])
    assert (verdict.is_blessed, verdict.caveats) == (True, [])


@pytest.mark.parametrize(("bound", "passes"), [({"accuracy": 0.9}, True), ({"accuracy": 0.91}, False)])
def test_a_bound_holds_to_the_last_digit(bound, passes):
    assert judge(classifier(wrong_on(slice(12)), gate=Gate(min=bound))).is_blessed is passes


def test_with_nothing_but_leaks_there_is_no_score_and_no_push():
    nothing = classifier(LABELS[:0], LABELS[:0], leaks=LeakCounts(30, 5))
    verdict = judge(nothing)
    assert (verdict.is_blessed, nothing.measured.metrics) == (False, {})
    assert ["health.near_copies" in verdict.caveats[0], "data.group_by=none" in verdict.caveats[1]] == [True, True]


def test_many_near_duplicates_of_a_few_images_do_not_prove_a_model():
    labels = np.arange(4).repeat(8) % 2
    assert (
        "on 4 examples: too few to tell" in failed(classifier(labels, labels, groups=np.arange(4).repeat(8)))["trivial"]
    )


def test_chance_hits_on_a_few_patients_do_not_prove_a_model_and_one_speakers_many_words_do():
    patients, labels = np.arange(8).repeat(10), np.arange(8).repeat(10) % 2
    predicted = np.where(patients == 0, 1, labels)
    assert (
        "counting each group once"
        in failed(classifier(predicted, labels, groups=patients, content_hashes=np.arange(80)))["trivial"]
    )
    assert not failed(classifier(LABELS, groups=np.zeros(120), content_hashes=np.arange(120)))


def test_the_most_common_class_must_be_beaten_on_the_metric_that_the_gate_goes_by():
    labels = np.repeat([0, 1], [170, 30])
    predicted = np.where(np.arange(200) % 5, labels, 1 - labels)
    assert "always predicting good (0.85)" in failed(classifier(predicted, labels))["trivial"]
    assert not failed(classifier(predicted, labels, "balanced_accuracy"))


def test_a_multi_label_model_must_beat_predicting_every_tag():
    random = np.random.default_rng(0)
    has_tag = random.random((200, 2)) < 0.8
    metrics = multilabel.MultiLabelMetrics(RecordSpec("multilabel", IMAGE, MultiLabelTarget(("a", "b"))))
    timid = np.where(has_tag & (random.random(has_tag.shape) < 0.5), 0.9, 0.1)
    assert (
        "always giving every tag"
        in failed(candidate(metrics, multilabel.compare(timid, has_tag), "macro_f1"))["trivial"]
    )


WORDS = [f"turn {word}" for word in np.random.default_rng(0).choice(["on", "off", "up", "down"], 40)]


@pytest.mark.parametrize(
    ("hypotheses", "passes"),
    [(["turn on"] * 40, False), (WORDS[::-1], False), ([""] * 40, False), (WORDS, True)],
    ids=["one transcript", "shuffled", "empty", "right"],
)
def test_a_transcriber_must_listen(hypotheses, passes):
    assert (
        transcription.TranscriptionMetrics(UNUSED_SPEC).beats_baseline(transcription.compare(hypotheses, WORDS)).passed
        is passes
    )


@pytest.mark.parametrize(("shuffled", "passes"), [(25, False), (12, True)])
def test_a_restorer_must_beat_its_own_shuffled_predictions_and_not_only_the_input(shuffled, passes):
    noise = np.random.default_rng(0).normal(0, 1, (2, 30))
    columns = {"psnr": 25 + noise[0], "input_psnr": np.full(30, 10.0), "shuffled_psnr": shuffled + noise[1]}
    assert RestorationMetrics(UNUSED_SPEC).beats_baseline(columns).passed is passes


def segmenter(predictions, masks):
    def pixel_counts(against):
        return [segmentation.pixel_counts(*pair, 3) for pair in zip(predictions, against, strict=True)]

    shuffled = np.roll(masks, len(masks) // 2, 0)
    columns = segmentation.as_columns(pixel_counts(masks)) | {"shuffled": np.stack(pixel_counts(shuffled))}
    metrics = segmentation.SegmentationMetrics(
        RecordSpec("segmentation", IMAGE, SegmentationTarget(("road", "sky", "pole")))
    )
    return candidate(metrics, columns, "miou")


def scenes():
    masks = np.zeros((20, 16, 16), np.uint8)
    for index, mask in enumerate(masks):
        mask[: 2 + index % 13] = 1
        mask[:, index % 16] = 2
    return masks


def test_a_segmenter_that_only_knows_where_things_usually_are_is_refused():
    usual = np.zeros((20, 16, 16), np.uint8)
    usual[:, :8] = 1
    assert "its own masks, shuffled" in failed(segmenter(usual, scenes()))["trivial"]
    assert not failed(segmenter(scenes(), scenes()))


def test_a_first_segmenter_that_never_finds_a_class_is_refused():
    assert "gate.min.iou.pole=0" in failed(segmenter(scenes() % 2, scenes()))["usable"]


NO_CRACKS = np.where(LABELS == 2, 0, LABELS)


@pytest.mark.parametrize(
    ("fields", "passes"),
    [
        ({}, False),
        ({"gate": Gate(min={"recall.crack": 0})}, True),
        ({"gate": Gate(min={"macro_f1": 0.5})}, True),
        ({"gate": Gate(min={"recall.scratch": 0.5})}, False),
        ({"served_classes": CLASSES}, True),
        ({"served_classes": ("good", "scratch")}, False),
    ],
    ids=["first", "its bound", "an overall bound", "another's bound", "served already", "a new class"],
)
def test_a_class_that_is_never_found_refuses_a_model_unless_the_user_has_accepted_it(fields, passes):
    assert list(failed(classifier(NO_CRACKS, **fields))) == ([] if passes else ["usable"])


def test_a_few_misses_do_not_show_that_a_class_is_never_found():
    few = (LABELS < 2) | (np.arange(120) < 15)
    assert not failed(classifier(NO_CRACKS[few], LABELS[few]))


@pytest.mark.parametrize(("gate", "passes"), [(Gate(), False), (Gate(max={"wer": 1}), True)])
def test_a_first_transcriber_that_gets_most_words_wrong_is_refused(gate, passes):
    random = np.random.default_rng(0)
    transcripts = [" ".join("".join(random.choice(list("abcdefgh"), 6)) for _ in range(3)) for _ in range(30)]
    columns = transcription.compare([text.replace(" ", "x ") for text in transcripts], transcripts)
    assert list(failed(candidate(transcription.TranscriptionMetrics(UNUSED_SPEC), columns, "cer", gate=gate))) == (
        [] if passes else ["usable"]
    )


def test_a_worse_model_is_refused_and_a_slightly_worse_one_leaves_the_champion_in_place():
    assert list(failed(classifier(wrong_on(slice(18))), [reference(LABELS)])) == ["baseline"]
    verdict = judge(classifier(wrong_on(slice(1))), [reference(LABELS)])
    assert (verdict.is_blessed, verdict.champion) == (True, 1)


def test_a_version_whose_training_examples_are_not_known_is_still_compared_and_the_refusal_says_why():
    assert not failed(classifier(LABELS), [reference(LABELS, has_provenance=False)])
    assert (
        "provenance/" in failed(classifier(wrong_on(slice(18))), [reference(LABELS, has_provenance=False)])["baseline"]
    )


def test_a_version_that_todays_records_handicap_counts_with_the_score_that_it_was_pushed_with():
    handicapped = reference(wrong_on(slice(60)), score_when_pushed=1.0)
    assert "that version 1 was pushed with" in failed(classifier(wrong_on(slice(24))), [handicapped])["baseline"]
    assert not failed(classifier(LABELS), [handicapped])


def test_too_few_examples_that_are_new_to_both_allow_no_comparison():
    is_unseen = np.arange(120) < 4
    assert "only 4" in failed(classifier(LABELS), [reference(LABELS[:4], LABELS[:4], is_unseen=is_unseen)])["baseline"]


def test_a_class_that_the_served_model_knows_must_not_be_lost():
    assert (
        "knows dent"
        in failed(classifier(LABELS), [reference(LABELS, learned_classes=(*CLASSES, "dent"))])["lost_classes"]
    )


def test_old_data_must_not_be_given_up_for_new():
    served = reference(wrong_on(slice(60, None)), is_old=np.arange(120) < 60)
    assert "old_data" in failed(classifier(wrong_on(slice(30))), [served])


def test_a_span_with_shuffled_labels_is_refused_and_one_of_a_single_learned_class_is_not():
    is_late = np.arange(120) >= 90
    spans = {"early": SpanExamples(~is_late), "late": SpanExamples(is_late)}
    guesses = np.where(is_late, np.random.default_rng(0).integers(0, 3, 120), LABELS)
    assert "held-out examples of late" in failed(classifier(guesses, spans=spans))["new_data"]
    assert not failed(classifier(LABELS, spans={"early": SpanExamples(LABELS < 2), "late": SpanExamples(LABELS == 2)}))


def test_a_slice_that_the_served_model_had_must_not_be_lost():
    south = np.arange(120) < 30
    fields = {"gate": Gate(slices=("camera",), tolerance=0.15), "slices": {("camera", "south"): south}}
    assert list(failures := failed(classifier(wrong_on(slice(12)), **fields), [reference(LABELS)])) == ["slice"]
    assert "camera = south, accuracy is 0.60, against version 1's 1.00" in failures["slice"]


def test_a_version_that_cannot_be_champion_does_not_hold_up_later_models():
    verdict = judge(classifier(wrong_on(slice(1))), [reference(LABELS, can_be_champion=False)])
    assert verdict.comparisons[0].gain < 0
    assert (verdict.is_blessed, verdict.champion) == (True, None)


def test_a_loss_that_comes_only_from_having_more_classes_to_choose_from_passes():
    is_known = LABELS < 2
    two_classes = replace(SPEC, target=ClassificationTarget(CLASSES[:2]))
    served = reference(LABELS % 2, spec=two_classes, is_of_known_class=is_known, is_old=is_known)
    predicted = np.where(np.arange(120) < 12, 2, LABELS)
    restricted = {"label": LABELS, "predicted": LABELS % 2}
    (comparison,) = judge(classifier(predicted), [replace(served, restricted_candidate_columns=restricted)]).comparisons
    assert comparison.passed and "more classes to choose from" in comparison.text
    assert "baseline" in failed(classifier(predicted), [served])


def with_new_training_examples(served_predictions):
    """One span, with 45 new training examples and no new held-out ones."""
    served_scores = ExampleScores({"label": LABELS[:45], "predicted": served_predictions}, np.arange(45))
    return classifier(LABELS, spans={"the data": SpanExamples(EVERY, 45, served_scores)})


def test_wrong_labels_in_the_training_split_alone_get_a_caveat():
    guesses = np.arange(45) // 15
    verdict = judge(with_new_training_examples(guesses), [reference(LABELS)])
    (caveat,) = verdict.caveats
    assert verdict.is_blessed
    assert "On 45 of those in training, version 1's accuracy is 0.33" in caveat
    assert judge(with_new_training_examples(LABELS[:45]), [reference(LABELS)]).caveats == []


def test_labels_that_are_swapped_in_the_training_split_alone_are_refused():
    swapped = np.array([1, 0, 2])[LABELS[:45]]
    assert "most good for scratch" in failed(with_new_training_examples(swapped), [reference(LABELS)])["new_data"]


def test_a_span_with_too_few_held_out_examples_gets_a_caveat():
    is_late = np.arange(120) >= 117
    verdict = judge(classifier(LABELS, spans={"early": SpanExamples(~is_late, 400), "late": SpanExamples(is_late, 9)}))
    (caveat,) = verdict.caveats
    assert "labels of late could not be checked" in caveat
