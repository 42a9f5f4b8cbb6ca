"""Any path works, a path that cannot gets a message, and users' files stay as they are."""

import errno
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests.making import FAST, FAST_FLAGS, class_folders, converted, encoded, photos, put, scene, snapshot
from tfmill import InputError
from tfmill.store.provenance import Provenance
from tfmill.training.checkpoints import Checkpoints, Progress

AWKWARD = "Project [2024] *?#%20 'é'"
NOT_UTF8 = os.fsdecode(b"caf\xe9")


def enter(name, monkeypatch):
    Path(name).mkdir()
    monkeypatch.chdir(name)


@pytest.mark.slow
def test_everything_works_in_a_folder_whose_name_looks_like_a_pattern(monkeypatch):
    enter(AWKWARD, monkeypatch)
    image = next(class_folders("data").rglob("dots-*.png"))
    summary = tfmill.run("data", workdir="work", settings=FAST | {"export.formats": ["tflite"]})
    assert (summary["status"], tfmill.predict("work", [image])[0]["label"]) == ("pushed", "dots")
    assert tfmill.evaluate("work", "data")["metrics"] == summary["metrics"]
    for path in ("work", summary["steps"]["Trainer"]["folder"]):
        assert tfmill.inspect(path, stats=True)["total_values"] > 1000
    assert tfmill.run("data", workdir="work", settings=FAST | {"train.warm_start": True, "train.seed": 1})["model"]
    assert sorted(os.listdir("..")) in ([AWKWARD], [".cache", AWKWARD])
    assert Path("work/tfx/metadata.sqlite").stat().st_size


def test_training_resumes_in_a_folder_whose_name_looks_like_a_pattern():
    import keras

    variable = keras.Variable(np.ones(3, np.float32))
    checkpoints = Checkpoints(Path(AWKWARD).absolute(), {"w": variable})
    checkpoints.save(Progress(step=7, history=[], losses=[], factor=1), [])
    variable.assign(np.zeros(3))
    assert (checkpoints.restore().step, variable.numpy().tolist()) == (7, [1, 1, 1])


@pytest.mark.parametrize("folder", ["plain", AWKWARD])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("sharded", [False, True])
def test_a_checkpoint_opens_by_its_folder_and_by_any_of_its_files(folder, version, sharded):
    Path("saved").mkdir()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run(tf.compat.v1.get_variable("w", initializer=[1.0, 2.0]).initializer)
        tf.compat.v1.train.Saver(write_version=version, sharded=sharded).save(session, "saved/model.ckpt", 5)
    home = Path("saved").rename(folder)
    for path in (home, home / "model.ckpt-5", *home.iterdir()):
        assert tfmill.read_tensor(path, "w").tolist() == [1, 2], path
        assert [tensor["name"] for tensor in tfmill.inspect(path)["tensors"]] == ["w"], path


@pytest.mark.slow
def test_a_current_folder_that_is_not_utf8_works_or_is_named(cli, monkeypatch, pushed, tmp_path):
    enter(NOT_UTF8, monkeypatch)
    image = next(class_folders("data").rglob("dots-*.png"))
    shutil.copytree(pushed.summary["model"], "model")
    for command in ("check data", "convert data --out out", "init data", f"predict model {image}", "inspect model"):
        result = cli(*command.split())
        assert result.status == 0, result.err
    assert sum(len(labels) for _, labels in tfmill.dataset("out")) == 120
    result = cli("run", "data")
    assert result.status == 2
    assert "UTF-8" in result.err
    assert "--workdir" in result.err
    result = cli("run", "data", "--workdir", tmp_path / "work", *FAST_FLAGS)
    assert result.status == 0, result.err


@pytest.mark.parametrize(
    "command",
    [
        "convert data --out file",
        "convert data --out file/below",
        "init data --out file/a.toml",
        "run data --workdir file",
        "predict MODEL data --out file",
        "predict MODEL data --out file/below",
        "inspect out --pictures file",
        f"convert data --out {'n' * 300}",
        f"check {'n' * 300}",
    ],
)
def test_a_path_that_cannot_be_used_gets_a_message(command, cli, restorer):
    photos(["a/1.png", "b/2.png"])
    converted("data")
    put("file", "mine")
    result = cli(*command.replace("MODEL", str(restorer.workdir)).split())
    assert result.status == 2
    assert "Errno" not in result.err
    assert Path("file").read_text() == "mine"


def test_a_read_only_work_folder_gets_a_message(pushed, monkeypatch):
    def refuse(file, *arguments, **options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(file))

    with monkeypatch.context() as patch, pytest.raises(InputError, match="work folder: Read-only file system"):
        patch.setattr(Path, "write_text", refuse)
        tfmill.run(pushed.data, workdir="work")
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"read-only.*--workdir"):
        patch.setattr(os, "access", lambda path, mode: False)  # root may write anywhere
        tfmill.run(pushed.data, workdir=pushed.workdir)


def test_a_zip_member_whose_name_is_too_long_is_named():
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr(f"a/{'猫' * 90}.png", encoded(scene(0)))
    with pytest.raises(InputError, match=r"over 255 bytes.*a/猫猫"):
        converted("data.zip")


def test_converting_again_removes_only_the_shards_that_it_wrote():
    photos(["train/a/1.png", "test/a/2.png"])
    converted("data")
    mine = [put(f"out/{folder}/part-00007.tfrecord", "mine") for folder in ("backup", "train")]
    mine.append(put("out/test/part-00000.tfrecord", "mine"))
    tfmill.convert("data", "out")
    photos(["val/a/3.png"])
    before = snapshot("out")
    with pytest.raises(InputError, match=r"test/part-00000.tfrecord is in the way"):
        tfmill.convert("data", "out")
    assert (snapshot("out"), [file.read_text() for file in mine]) == (before, ["mine"] * 3)


@pytest.mark.parametrize("out", ["test_labels", "train_images", "."])
def test_predict_refuses_the_folders_of_the_models_data(restorer, out):
    before = snapshot(restorer.data)
    Path("link").symlink_to(restorer.data / out)
    for folder in (restorer.data / out, "link"):
        with pytest.raises(InputError, match="folder of the data"):
            tfmill.predict(restorer.workdir, [restorer.data / "test_images"], out=folder)
    assert snapshot(restorer.data) == before


def test_predict_keeps_the_ground_truth_after_the_data_has_moved(restorer):
    before = snapshot(shutil.copytree(restorer.data, "moved"))
    with pytest.raises(InputError, match="tfmill did not write it"):
        tfmill.predict(restorer.workdir, ["moved/test_images"], out="moved/test_labels")
    assert snapshot("moved") == before


def test_earlier_outputs_are_replaced_and_never_become_data(restorer, monkeypatch):
    data = shutil.copytree(restorer.data, Path("data").absolute())
    monkeypatch.setattr(Provenance, "data_path", str(data))  # as if the model had been trained on the copy
    for out in ("restored", data / "clean") * 2:
        assert len(tfmill.predict(restorer.workdir, [data / "test_images"], out=out)) == 10
    summary, _ = converted(data)
    assert (len(os.listdir("restored")), summary["skipped"], summary["left_out"]) == (10, [], [])


def test_earlier_outputs_among_the_inputs_are_no_inputs(restorer):
    put("in/a.png", scene(0))
    assert [len(tfmill.predict(restorer.workdir, ["in"], out="in/restored")) for _ in range(2)] == [1, 1]


def test_two_inputs_never_share_an_output_file(restorer):
    put("in/a.gif", encoded(scene(0), "GIF"))
    put("in/a.gif.png", scene(1))
    with pytest.raises(InputError, match=r"would overwrite.*in/a.gif"):
        tfmill.predict(restorer.workdir, ["in"], out="restored")
    assert not Path("restored").exists()


@pytest.mark.slow
def test_labels_txt_has_the_names_exactly_and_no_name_starts_a_line(cli):
    names = ["a\xa0b", "x\nPushed it", "می\u200cروم"]
    class_folders("data")
    for folder in Path("data").glob("*/*"):
        folder.rename(folder.with_name(names[("bars", "dots", "stripes").index(folder.name)]))
    put("data/train/x\nPushed it/b\nPushed it.png", b"")
    put("data/c\rPushed it.pdf", b"")
    results = [
        cli("run", "data", "--workdir", "work", *FAST_FLAGS),
        cli("check", "data"),
        cli("predict", "work", "data"),
    ]
    results.append(cli("convert", "data", "--out", "out", "--set", "data.max_skipped=0"))
    assert [result.status for result in results] == [0, 0, 2, 2]
    lines = [line.strip() for result in results for line in (result.out + result.err).splitlines()]
    assert [line for line in lines if line.startswith("Pushed it")] == []
    labels = Path("work/serving/1/assets.extra/labels.txt").read_text(encoding="utf-8")
    assert labels.splitlines() == [name.replace("\n", "\\n") for name in names]
