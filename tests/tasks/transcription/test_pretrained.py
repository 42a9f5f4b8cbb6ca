import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making, sharing, tiny_audio
from tests.making import put, sound, spoken
from tfmill import InputError
from tfmill.base import limits
from tfmill.config.settings import Gate, Train
from tfmill.data.record_spec import RecordSpec
from tfmill.evaluation.gate import floors
from tfmill.evaluation.gate.candidate import Candidate, ExampleScores
from tfmill.io.savedmodel.session import NoSuchSignature
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.models.backbones import loading, optional
from tfmill.models.backbones.audio_backbone import CtcHead
from tfmill.serving.predictor import Predictor
from tfmill.tasks.transcription import metrics
from tfmill.tasks.transcription import model as transcription
from tfmill.tasks.transcription.pretrained_head import PretrainedHead
from tfmill.tasks.transcription.selection import Outcome
from tfmill.tasks.transcription.target import TranscriptionTarget

SPEC = RecordSpec("transcription", VariableAudioSpec(8000), TranscriptionTarget())
HEAD = CtcHead(["<pad>", "<unk>", " ", "Z", "A", "Q"], 0, 10 * np.eye(6, dtype=np.float32), np.zeros(6, np.float32))
QUICK = {"train.preset": "quick", "train.batch_size": 8}


def test_the_pretrained_head_writes_the_users_case_and_keeps_letters_that_they_lack():
    head = PretrainedHead.for_transcripts(HEAD, Counter("Az aaz."))
    assert head.alphabet == " .Aaqz"
    best = np.argmax(head(np.eye(6, dtype=np.float32)[None, [0, 2, 3, 4, 5]])[0], 1)
    assert [[*head.alphabet, "blank"][symbol] for symbol in best] == ["blank", " ", "z", "a", "q"]
    assert PretrainedHead.for_transcripts(HEAD, Counter("AZ")).alphabet == " AQZ"
    assert PretrainedHead.for_transcripts(HEAD, Counter("да нет a")) is None


def test_a_change_must_be_clearly_better_than_the_untouched_model():
    def outcome(wrong):
        return Outcome(0, metrics.compare(["no"] * wrong + ["go"] * (40 - wrong), ["go"] * 40))

    assert outcome(2).clearly_beats(outcome(9))
    assert not outcome(8).clearly_beats(outcome(9))
    assert not outcome(9).clearly_beats(outcome(9))


@pytest.mark.parametrize(("wrong", "passes"), [(0, True), (5, True), (15, False)])
def test_the_gate_refuses_a_model_that_is_worse_than_the_untouched_one(wrong, passes):
    class Held:
        def column(self, name):
            return np.array(["go"] * 100)

    def texts(wrong):
        return np.array([b"no"] * wrong + [b"go"] * (100 - wrong), object)

    scorer = metrics.TranscriptionMetrics(SPEC)

    def checks(outputs):
        scores = ExampleScores(scorer.score(outputs, Held(), SPEC.target), np.arange(100))
        candidate = Candidate(scorer, Gate(), "cer", scores)
        return [check.passed for check in floors.check_no_worse_than_untouched(candidate)]

    assert checks({"transcript": texts(wrong), metrics.UNTOUCHED: texts(5)}) == [passes]
    assert checks({"transcript": texts(wrong)}) == []


def test_a_model_without_the_signature_timed_gives_whole_transcripts_and_the_times_of_its_windows(monkeypatch):
    def run(signature, feed):
        if signature != "tensor":
            raise NoSuchSignature(signature)
        return {"transcript": np.array([b"go"] * len(feed["lengths"]), object)}

    monkeypatch.setattr(limits, "CLIP_SECONDS", 30)
    predictor = Predictor(transcription.TranscriptionModel(SPEC), run)
    short, long = np.zeros(8000), np.zeros(8000 * 35)
    assert list(predictor.predict([short, long])) == [{"transcript": "go"}, {"transcript": "go go"}]
    assert list(predictor.timeline(short)) == [{"start": 0, "end": 1, "transcript": "go"}]


def test_auto_measures_an_english_recognizer_against_a_multilingual_encoder():
    def models(**settings):
        resolved = transcription.TranscriptionModel(SPEC).resolve(500, Train(**settings), None)
        return [candidate.model for candidate in resolved.candidates()]

    assert models() == ["hf://facebook/wav2vec2-base-960h", "hf://openai/whisper-base"]
    assert models(adapt=False) == ["hf://facebook/wav2vec2-base-960h"]
    assert models(model="convolutions") == ["convolutions"]


@pytest.fixture(scope="session")
def adapted(tmp_path_factory):
    """A finished run in which two tiny backbones competed, and whose head had to be overruled."""

    def train(home):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(transcription, "RECOGNIZER", str(tiny_audio.wav2vec2("wav2vec2")))
            patch.setitem(transcription.MULTILINGUAL, "quick", str(tiny_audio.whisper("whisper")))
            patch.setattr("tfmill.tasks.transcription.estimator._GOOD_ENOUGH", 1.1)
            patch.setattr(optional, "fetch", loading.identify)
            data = home / making.speech("speech", (("train", 120), ("test", 20)))
            return sharing.FinishedRun(data, home / "work", tfmill.run(data, workdir="work", settings=QUICK))

    return sharing.built_once(tmp_path_factory, "adapted", train)


@pytest.mark.slow
@pytest.mark.xdist_group("adapted")
def test_a_backbone_is_chosen_by_validation_and_adapted_to_the_alphabet(adapted):
    summary = adapted.summary
    assert (summary["status"], summary["trained"]["reason"].count("in validation, against")) == ("pushed", 1)
    assert summary["metrics"]["cer"] < 0.1
    assert making.card(summary["model"])["backbone"]["licence"] == "mit"
    (prediction,) = tfmill.predict(adapted.workdir, [sound(spoken("a< z"), 8000)])
    assert [word["word"] for word in prediction["words"]] == prediction["transcript"].split() == ["a<", "z"]
    pause = np.zeros(16_000)
    with_pauses = [sound(pause), sound(np.concatenate([pause, spoken("az"), pause, spoken("<"), pause]))]
    assert [len(each["words"]) for each in tfmill.predict(adapted.workdir, with_pauses)] == [0, 2]


@pytest.mark.slow
@pytest.mark.xdist_group("adapted")
def test_an_adapted_recognizer_beats_the_untouched_one_and_exports(adapted):
    shutil.copytree(adapted.workdir, "work", ignore=shutil.ignore_patterns("serving", "provenance", "runs"))
    settings = QUICK | {"train.model": tiny_audio.wav2vec2("wav2vec2"), "train.beam_search": True}
    summary = tfmill.run(adapted.data, workdir="work", settings=settings | {"train.strategy": "mirrored"})
    assert {check["name"]: check["passed"] for check in summary["checks"]} == {"trivial": True, "untouched": True}
    exports = tfmill.export("work", "onnx,tflite", out="out")["exports"]
    assert [export["agreement"] for export in exports.values()] == [1, 1]
    clip = put("clip.wav", sound(spoken("az <")))
    assert tfmill.predict("out/model.onnx", [clip]) == tfmill.predict("work", [clip])

    warm = tfmill.run(adapted.data, workdir="work", settings=settings | {"train.warm_start": True, "train.epochs": 1})
    assert (warm["trained"]["started_from"], warm["metrics"]["cer"] < 0.2) == (1, True)

    untouched = tfmill.run(adapted.data, workdir="work", settings=settings | {"train.adapt": False})
    assert (untouched["status"], untouched["metrics"]["cer"] > 0.5) == ("refused", True)
    with pytest.raises(InputError, match="no CTC head"):
        whisper = {"train.model": tiny_audio.whisper(Path("whisper")), "train.adapt": False}
        tfmill.run(adapted.data, workdir="work", settings=QUICK | whisper)
