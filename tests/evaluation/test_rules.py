"""Each of the gate's rules, on made-up scores."""

from dataclasses import replace

import numpy as np
import pytest

from tfmill.config.settings import Gate
from tfmill.evaluation.gate.candidate import Candidate, Leaks, Part, Rival, Scored
from tfmill.evaluation.gate.verdict import judge
from tfmill.tasks.classification.layout import Classes
from tfmill.tasks.classification.scorer import Scores
from tfmill.tasks.multilabel import scorer as tagging
from tfmill.tasks.multilabel.layout import Tags
from tfmill.tasks.restoration import scorer as restoration
from tfmill.tasks.segmentation import scorer as segmentation
from tfmill.tasks.segmentation.layout import Masks
from tfmill.tasks.transcription import scorer as transcription

SHAPE = ((8, 8, 1), "stretch")
LAYOUT = Classes(("good", "scratch", "crack"), *SHAPE)
LABELS = np.arange(120) % 3
EVERY = np.ones(120, bool)


class WithoutCurves(Scores):
    """pr_auc takes most of the time, and no rule depends on it."""

    def metrics(self):
        return {name: metric for name, metric in super().metrics().items() if name != "pr_auc"}


def candidate(scorer, columns, metric, family=None, **more):
    count = len(next(iter(columns.values())))
    scored = Scored(columns, np.arange(count) if family is None else family)
    return Candidate(scorer, more.pop("gate", Gate()), metric, scored, **more)


def classifier(predicted, labels=LABELS, metric="accuracy", **more):
    columns = {"label": labels, "predicted": predicted}
    return candidate(WithoutCurves(LAYOUT), columns, metric, learned=LAYOUT.classes, **more)


def rival(predicted, labels=LABELS, **more):
    usual = Rival(
        1, "version 1", LAYOUT, LAYOUT.classes, EVERY, EVERY, EVERY, {"label": labels, "predicted": predicted}
    )
    return replace(usual, **more)


def wrong_on(rows):
    predicted = LABELS.copy()
    predicted[rows] = (predicted[rows] + 1) % 3
    return predicted


def failed(*given):
    return {check.name: check.text for check in judge(*given).checks if not check.passed}


def test_a_sound_model_passes_without_a_caveat():
    verdict = judge(classifier(wrong_on(slice(6))), [rival(wrong_on(slice(6, 12)))])
    assert (verdict.is_blessed, verdict.caveats) == (True, [])


@pytest.mark.parametrize(("bound", "passes"), [({"accuracy": 0.9}, True), ({"accuracy": 0.91}, False)])
def test_a_bound_holds_to_the_last_digit(bound, passes):
    assert judge(classifier(wrong_on(slice(12)), gate=Gate(min=bound))).is_blessed is passes


def test_with_nothing_but_leaks_there_is_no_score_and_no_push():
    nothing = classifier(LABELS[:0], LABELS[:0], leaks=Leaks(30, 5))
    verdict = judge(nothing)
    assert (verdict.is_blessed, nothing.scores.metrics) == (False, {})
    assert ["health.near_copies" in verdict.caveats[0], "data.group_by=none" in verdict.caveats[1]] == [True, True]


def test_many_shots_of_a_few_things_do_not_prove_a_model():
    labels = np.arange(4).repeat(8) % 2
    assert (
        "on 4 examples: too few to tell" in failed(classifier(labels, labels, family=np.arange(4).repeat(8)))["trivial"]
    )


def test_luck_with_a_few_patients_does_not_prove_a_model_and_one_speakers_many_words_do():
    patients, labels = np.arange(8).repeat(10), np.arange(8).repeat(10) % 2
    lucky = np.where(patients == 0, 1, labels)
    assert (
        "counting each group once"
        in failed(classifier(lucky, labels, family=patients, contents=np.arange(80)))["trivial"]
    )
    assert not failed(classifier(LABELS, family=np.zeros(120), contents=np.arange(120)))


def test_the_most_common_class_must_be_beaten_on_the_metric_that_the_gate_goes_by():
    labels = np.repeat([0, 1], [170, 30])
    predicted = np.where(np.arange(200) % 5, labels, 1 - labels)
    assert "always answering good (0.85)" in failed(classifier(predicted, labels))["trivial"]
    assert not failed(classifier(predicted, labels, "balanced_accuracy"))


def test_a_tagger_must_beat_giving_every_tag():
    random = np.random.default_rng(0)
    marks = random.random((200, 2)) < 0.8
    scorer = tagging.Scores(Tags(("a", "b"), *SHAPE))
    timid = np.where(marks & (random.random(marks.shape) < 0.5), 0.9, 0.1)
    assert "always giving every tag" in failed(candidate(scorer, tagging.compare(timid, marks), "macro_f1"))["trivial"]


WORDS = [f"turn {word}" for word in np.random.default_rng(0).choice(["on", "off", "up", "down"], 40)]


@pytest.mark.parametrize(
    ("heard", "passes"),
    [(["turn on"] * 40, False), (WORDS[::-1], False), ([""] * 40, False), (WORDS, True)],
    ids=["one transcript", "shuffled", "empty", "right"],
)
def test_a_transcriber_must_listen(heard, passes):
    assert transcription.Scores(None).beats_trivial(transcription.compare(heard, WORDS)).passed is passes


@pytest.mark.parametrize(("shuffled", "passes"), [(25, False), (12, True)])
def test_a_restorer_must_beat_its_own_shuffled_answers_and_not_only_the_input(shuffled, passes):
    noise = np.random.default_rng(0).normal(0, 1, (2, 30))
    columns = {"psnr": 25 + noise[0], "input_psnr": np.full(30, 10.0), "shuffled_psnr": shuffled + noise[1]}
    assert restoration.Scores(None).beats_trivial(columns).passed is passes


def segmenter(answers, truths, **more):
    own, shuffled = (
        [segmentation.compare(said, truth, 3) for said, truth in zip(answers, wanted, strict=True)]
        for wanted in (truths, np.roll(truths, len(truths) // 2, 0))
    )
    scorer = segmentation.Scores(Masks(("road", "sky", "pole"), *SHAPE))
    return candidate(scorer, segmentation.stacked(own, shuffled), "miou", **more)


def scenes():
    truths = np.zeros((20, 16, 16), np.uint8)
    for at, truth in enumerate(truths):
        truth[: 2 + at % 13] = 1
        truth[:, at % 16] = 2
    return truths


def test_a_segmenter_that_only_knows_where_things_usually_are_is_refused():
    usual = np.zeros((20, 16, 16), np.uint8)
    usual[:, :8] = 1
    assert "its own masks, shuffled" in failed(segmenter(usual, scenes()))["trivial"]
    assert not failed(segmenter(scenes(), scenes()))


def test_a_first_segmenter_that_never_finds_a_class_is_refused():
    assert "gate.min.iou.pole=0" in failed(segmenter(scenes() % 2, scenes()))["usable"]


NO_CRACKS = np.where(LABELS == 2, 0, LABELS)


@pytest.mark.parametrize(
    ("given", "passes"),
    [
        ({}, False),
        ({"gate": Gate(min={"recall.crack": 0})}, True),
        ({"gate": Gate(min={"macro_f1": 0.5})}, True),
        ({"gate": Gate(min={"recall.scratch": 0.5})}, False),
        ({"served_classes": LAYOUT.classes}, True),
        ({"served_classes": ("good", "scratch")}, False),
    ],
    ids=["first", "its bound", "an overall bound", "another's bound", "served already", "a new class"],
)
def test_a_class_that_is_never_found_refuses_a_model_unless_the_user_has_accepted_it(given, passes):
    assert list(failed(classifier(NO_CRACKS, **given))) == ([] if passes else ["usable"])


def test_a_few_misses_do_not_show_that_a_class_is_never_found():
    few = (LABELS < 2) | (np.arange(120) < 15)
    assert not failed(classifier(NO_CRACKS[few], LABELS[few]))


@pytest.mark.parametrize(("gate", "passes"), [(Gate(), False), (Gate(max={"wer": 1}), True)])
def test_a_first_transcriber_that_gets_most_words_wrong_is_refused(gate, passes):
    random = np.random.default_rng(0)
    said = [" ".join("".join(random.choice(list("abcdefgh"), 6)) for _ in range(3)) for _ in range(30)]
    columns = transcription.compare([text.replace(" ", "x ") for text in said], said)
    assert list(failed(candidate(transcription.Scores(None), columns, "cer", gate=gate))) == (
        [] if passes else ["usable"]
    )


def test_a_worse_model_is_refused_and_a_slightly_worse_one_leaves_the_champion_in_place():
    assert list(failed(classifier(wrong_on(slice(18))), [rival(LABELS)])) == ["baseline"]
    verdict = judge(classifier(wrong_on(slice(1))), [rival(LABELS)])
    assert (verdict.is_blessed, verdict.champion) == (True, 1)


def test_a_version_whose_training_examples_are_not_known_is_still_compared_and_the_refusal_says_why():
    assert not failed(classifier(LABELS), [rival(LABELS, has_provenance=False)])
    assert "provenance/" in failed(classifier(wrong_on(slice(18))), [rival(LABELS, has_provenance=False)])["baseline"]


def test_a_version_that_todays_records_handicap_counts_with_the_score_that_it_was_pushed_with():
    handicapped = rival(wrong_on(slice(60)), recorded=1.0)
    assert "that version 1 was pushed with" in failed(classifier(wrong_on(slice(24))), [handicapped])["baseline"]
    assert not failed(classifier(LABELS), [handicapped])


def test_too_few_examples_that_are_new_to_both_allow_no_comparison():
    is_fair = np.arange(120) < 4
    assert "only 4" in failed(classifier(LABELS), [rival(LABELS[:4], LABELS[:4], is_fair=is_fair)])["baseline"]


def test_a_class_that_the_serving_model_knows_must_not_be_lost():
    assert (
        "knows dent" in failed(classifier(LABELS), [rival(LABELS, learned=(*LAYOUT.classes, "dent"))])["lost_classes"]
    )


def test_old_data_must_not_be_given_up_for_new():
    serving = rival(wrong_on(slice(60, None)), is_old=np.arange(120) < 60)
    assert "old_data" in failed(classifier(wrong_on(slice(30))), [serving])


def test_a_span_with_shuffled_labels_is_refused_and_one_of_a_single_learned_class_is_not():
    is_late = np.arange(120) >= 90
    parts = {"early": Part(~is_late), "late": Part(is_late)}
    guesses = np.where(is_late, np.random.default_rng(0).integers(0, 3, 120), LABELS)
    assert "held-out examples of late" in failed(classifier(guesses, parts=parts))["new_data"]
    assert not failed(classifier(LABELS, parts={"early": Part(LABELS < 2), "late": Part(LABELS == 2)}))


def test_a_slice_that_the_serving_model_had_must_not_be_lost():
    south = np.arange(120) < 30
    given = {"gate": Gate(slices=("camera",), tolerance=0.15), "slices": {("camera", "south"): south}}
    assert list(failures := failed(classifier(wrong_on(slice(12)), **given), [rival(LABELS)])) == ["slice"]
    assert "camera = south, accuracy is 0.60, against version 1's 1.00" in failures["slice"]
