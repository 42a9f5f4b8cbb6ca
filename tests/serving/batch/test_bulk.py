import csv
import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

import tfmill
from tests import making
from tests.making import FAST, cached, encoded, put
from tfmill.io import example_proto, tfrecord
from tfmill.serving import prediction_table
from tfmill.serving.batch import bulk, writing
from tfmill.store import retention, reuse, versions
from tfmill.store.results import Inferred
from tfmill.store.workdir import Workdir


def table(folder):
    with Path(folder, "answers.csv").open(encoding="utf-8", newline="") as lines:
        return {row.pop("path"): row for row in csv.DictReader(lines)}


def infer(trained, location, out="answers"):
    Path(out).mkdir(exist_ok=True)
    recipe = tfmill.load_recipe(trained.data)
    result = bulk.infer(versions.locate(trained.workdir), str(Path(location).resolve()), recipe, Path(out).resolve())
    return result, table(out)


def test_a_run_scores_with_the_serving_model_as_predict_does_and_reuses_the_answers(serving, pushed, monkeypatch):
    monkeypatch.setattr(bulk, "_PART_FILES", 10)
    shutil.copytree(pushed.data / "test", "new")
    shutil.copy(next(Path("new/dots").iterdir()), "new/=1+1.png")
    put("new/empty.png", b"")
    put("new/.hidden.png", b"")
    settings = FAST | {"infer.path": "new", "gate.min.accuracy": 2}
    summary = tfmill.run("data", workdir="work", settings=settings)
    found, rows = summary["inference"], table(summary["inference"]["folder"])
    assert (summary["status"], Path(found["model"]).name, found["scored"], found["failed"]) == ("refused", "1", 37, 2)
    assert len(list(Path(found["folder"]).glob("prediction_logs-*"))) == 5
    assert (rows.pop("./=1+1.png")["label"], rows.pop("empty.png")["error"]) == ("dots", "the file is empty")
    assert "hidden" in rows.pop(".hidden.png")["error"]
    for answer in tfmill.predict("work", [pushed.data / "test"]):
        row = rows.pop(str(Path(answer["path"]).relative_to(pushed.data / "test")))
        assert (row["label"], float(row["probability"])) == (
            answer["label"],
            pytest.approx(answer["probability"], abs=1e-5),
        )
    assert not rows
    assert "BulkInferrer" in cached(tfmill.run("data", workdir="work", settings=settings))
    Path(found["table"]).write_text("corrected")
    again = tfmill.run("data", workdir="work", settings=settings)["inference"]
    assert (Path(found["table"]).read_text(), again["folder"]) == ("corrected", f"{found['folder']}-2")
    Path("new/empty.png").unlink()
    last = tfmill.run("data", workdir="work", settings=settings | {"infer.out": "new/answers"})["inference"]
    assert (last["failed"], Path(last["folder"]).parent) == (1, Path("new/answers").resolve())
    assert Path(again["table"]).parent.parent == Path("work/predictions").resolve()


def test_each_record_gets_an_answer_or_a_reason_and_so_does_a_damaged_file(pushed):
    pictures = [
        encoded(making.large_shape("dots", (30, 30))),
        b"not an image",
        encoded(making.large_shape("bars", (24, 24))),
    ]
    frames = b"".join(
        tfrecord.frame(example_proto.serialize({"image/encoded": one, "id": at})) for at, one in enumerate(pictures)
    )
    put("new/a.tfrecord.gz", gzip.compress(frames))
    put("new/b.tfrecord", frames[:-9])
    others = ({"jpeg": pictures[0]}, {"id": "bare"})
    put("new/c.tfrecord", b"".join(tfrecord.frame(example_proto.serialize(one)) for one in others))
    put("new/d.tfrecord", tfrecord.frame(example_proto.serialize({"words": "none"})))
    put("new/e.zip", b"")
    result, rows = infer(pushed, "new")
    assert (rows["c.tfrecord#0"]["label"], rows["c.tfrecord#1"]["id"], rows["c.tfrecord#1"]["error"]) == (
        "dots",
        "bare",
        "the record has no image",
    )
    assert ("No feature looks like an image" in rows["d.tfrecord"]["error"], "archive" in rows["e.zip"]["error"]) == (
        True,
        True,
    )
    assert [(rows[f"a.tfrecord.gz#{at}"]["id"], rows[f"a.tfrecord.gz#{at}"]["label"]) for at in (0, 2)] == [
        ("0", "dots"),
        ("2", "bars"),
    ]
    assert (result.scored, result.failed, rows["b.tfrecord#0"]["label"]) == (4, 6, "dots")
    assert "record 2 is cut short" in rows["b.tfrecord"]["error"]


def test_data_of_which_nothing_can_be_scored_is_refused(pushed):
    with pytest.raises(tfmill.InputError, match=r"can score nothing .* a.png \(the file is empty\)"):
        infer(pushed, put("new/a.png", b"").parent)


def test_work_that_a_runner_loses_is_noticed(pushed, monkeypatch):
    from tfmill.io.beam import beam_runner

    monkeypatch.setattr(beam_runner, "spread", lambda values, spread=beam_runner.spread: spread(list(values)[1:]))
    monkeypatch.setattr(bulk, "_PART_FILES", 20)
    with pytest.raises(tfmill.TfmillError, match="part 0 was never done"):
        infer(pushed, pushed.data / "test")


@pytest.mark.slow
def test_a_restorer_writes_pictures_and_a_transcriber_words_for_files_and_records(restorer, transcriber):
    _, rows = infer(restorer, restorer.data / "test_images")
    (alone,) = tfmill.predict(restorer.workdir, restorer.data / "test_images/0.png", out="alone")
    assert Path(rows["0.png"]["output"]).read_bytes() == Path(alone["output"]).read_bytes()
    _, rows = infer(restorer, Path(restorer.summary["steps"]["ExampleGen"]["folder"], "Split-eval"), "b")
    assert len({row["output"] for row in rows.values() if Path(row["output"]).exists()}) == 10

    _, clips = infer(transcriber, transcriber.data / "clips", "c")
    _, rows = infer(transcriber, Path(transcriber.summary["steps"]["ExampleGen"]["folder"], "Split-eval"), "d")
    assert [row["transcript"] for row in rows.values()] == [
        clips[Path(row["id"]).name]["transcript"] for row in rows.values()
    ]
    assert sum(bool(row["transcript"]) for row in rows.values()) == 14


@pytest.mark.parametrize("times", [[], [(0.25, 0.5), (0.75, 1.0)]])
def test_a_log_holds_the_words_times_as_the_saved_model_gives_them(times):
    words = [{"word": "go", "start": start, "end": end} for start, end in times]
    row = {"path": "a.wav", "transcript": " ".join(word["word"] for word in words)}
    writing.write_part([row | {"words": words}], Path("logs.gz"), Path("rows"), Path())
    (record,) = tf.data.TFRecordDataset("logs.gz", "GZIP").as_numpy_iterator()
    outputs = prediction_log_pb2.PredictionLog.FromString(record).predict_log.response.outputs
    np.testing.assert_array_equal(tf.make_ndarray(outputs["word_times"]), np.reshape(times, (1, len(times), 2)))
    assert list(writing.read_rows([Path("rows")])) == [row]


def test_an_interrupted_batch_goes_on_after_its_finished_parts(pushed, monkeypatch):
    monkeypatch.setattr(bulk, "_PART_FILES", 10)
    written, real = [], writing.write_part

    def write_part(predictions, shard, *rest):
        written.append(shard.name)
        if len(written) == 3:
            raise KeyboardInterrupt
        real(predictions, shard, *rest)

    monkeypatch.setattr(writing, "write_part", write_part)
    with pytest.raises(KeyboardInterrupt):
        infer(pushed, pushed.data / "test")
    result, rows = infer(pushed, pushed.data / "test")
    assert (result.scored, len(rows), len(written), len(set(written))) == (36, 36, 5, 4)


def test_the_batches_in_an_older_work_folder_are_never_cleared():
    workdir = Workdir.at("work")
    for key in "abcde":
        reuse.obtain(workdir.steps / Inferred.STEP / key, Inferred, lambda folder: Inferred(model=None))
    retention.clear(workdir, [])
    assert len(list((workdir.steps / Inferred.STEP).iterdir())) == 5


def test_each_path_in_the_table_leads_to_its_file(pushed):
    for name in ("cafe\u0301.png", "-1.png"):
        put(f"new/{name}", min(pushed.data.glob("test/*/*")).read_bytes())
    assert [Path("new", path).exists() for path in infer(pushed, "new")[1]] == [True, True]


def test_tags_with_commas_can_be_told_apart():
    tags = [["c, d"], ["c", "d"], ['5" nail', "e"]]
    prediction_table.write(
        lambda: [{"path": str(at), "labels": one} for at, one in enumerate(tags)], Path("answers.csv")
    )
    assert list(csv.reader((row["labels"] for row in table(".").values()), skipinitialspace=True)) == tags
