"""The plan is shown first, and accounts for every file."""

import json
import shutil
import tempfile
import tomllib
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tfmill
from tests.making import (
    FAST,
    FAST_FLAGS,
    class_folders,
    converted,
    left_out,
    numbered,
    photos,
    put,
    scene,
    sound,
    table,
)
from tfmill import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import detect
from tfmill.data.formats.tree import Tree

IGNORED = (".DS_Store", "Thumbs.db", "README.md", "._a.png", ".git", "__MACOSX")
FOLDERS = st.sampled_from(
    ["cat", "dog", "train", "test", "test_rig", "images", "input", "target", ".22LR", "é [1]", *IGNORED[-2:]]
)
FILES = st.sampled_from(
    [
        "a.png",
        "b.png",
        "c.jpg",
        "a_gt.png",
        ".d.png",
        "a.wav",
        "a.txt",
        "notes.pdf",
        "more.zip",
        "labels.csv",
        "train.txt",
        "test.txt",
        "meta.jsonl",
        *IGNORED[:-2],
    ]
)
PATHS = st.builds(lambda folders, file: "/".join([*folders, file]), st.lists(FOLDERS, max_size=3), FILES)
IMAGE = scene(0)
AUDIO = sound(np.zeros(800))


def fill(root, names, random):
    examples = [name for name in names if name.endswith((".png", ".jpg", ".wav")) and "/." not in f"/{name}"]
    for name in names:
        listed = [(example, random.choice("xy")) for example in examples if random.random() < 0.6]
        content = {
            "png": IMAGE,
            "jpg": IMAGE,
            "wav": AUDIO,
            "csv": "".join(f"{file},{label}\n" for file, label in [("path", "label"), *listed]),
            "jsonl": "".join(json.dumps({"file": file, "label": label}) + "\n" for file, label in listed),
            "txt": "go on" if name.endswith("a.txt") else "".join(f"{file}\n" for file, _ in listed),
        }
        put(root / name, content.get(name.rpartition(".")[2], "other"))


def test_every_file_of_a_random_tree_is_either_read_or_listed_once_as_left_out():
    sources = set()

    @settings(max_examples=400)
    @example(["input/a.png", "target/a.png", "target/b.png", "notes.pdf"], Random(0))
    @example(["clips/a.wav", "clips/a.txt", "clips/b.wav", "notes.pdf"], Random(0))
    @given(st.lists(PATHS, min_size=2, max_size=14, unique=True), st.randoms(use_true_random=False))
    def check(names, random):
        with tempfile.TemporaryDirectory() as home:
            root = Path(home, "data")
            fill(root, names, random)
            try:
                plan, scan = detect.plan(Tree.at(root, "data"), Data(), Path(home, "scratch"))
            except InputError:
                return
        sources.add(plan.source)
        examples = {file.removeprefix(f"{root}/") for item in scan.items for file in (item.file, item.target)}
        read = (
            examples
            | {name for name, _ in scan.skipped}
            | {name for name in scan.used if name.endswith(("csv", "txt", "jsonl"))}
        )
        data = {name for name in names if set(IGNORED).isdisjoint(name.split("/"))}
        covered = [
            [n for n in data if n == entry["path"] or (entry["path"][-1] == "/" and n.startswith(entry["path"]))]
            for entry in plan.left_out
        ]
        assert [len(files) for files in covered] == [entry["files"] for entry in plan.left_out]
        assert sorted(name for files in covered for name in files) == sorted(data - read)

    check()
    assert sources >= {"folders", "csv", "pairs", "speech"}


def test_what_is_left_out_is_named_in_the_result_and_in_a_warning():
    photos([*numbered("9mm/{}.png", 2), *numbered("12gauge/a{}.png", 2), *numbered(".22LR/{}.png", 3), "loose.png"])
    for name in ("notes/a.pdf", "notes/old/b.pdf", "9mm/c.pdf", "more.zip"):
        put(f"data/{name}", "other")
    expected = {".22LR/": 3, "loose.png": 1, "notes/": 2, "9mm/c.pdf": 1, "more.zip": 1}
    for summary in (converted("data")[0], tfmill.check("data")):
        assert left_out(summary) == expected
        assert [path for path in expected if not any(path in warning for warning in summary["warnings"])] == []


def test_a_class_may_be_named_like_a_script():
    photos(["setup.py/1.png", "notes.md/2.png"])
    assert converted("data")[0]["classes"] == ["notes.md", "setup.py"]


@pytest.mark.parametrize("command", [("check",), ("convert", "--out", "out"), ("init",)])
def test_the_plan_is_shown_first(cli, command):
    table("labels.csv", "photo,kind", zip(photos(numbered("img/{}.png", 4)), "abab", strict=True))
    put("data/notes.pdf", "other")
    assert cli(command[0], "data", *command[1:]).err.splitlines()[:4] == [
        "Plan      classification (csv)",
        "          labels:   the column kind of labels.csv",
        "          splits:   about 20% are held out, by a hash of the content",
        "          left out: notes.pdf",
    ]


def test_init_writes_the_guesses_out_and_they_give_the_same_reading(cli):
    photos(["img/1.png", "img/2.png"])
    put("data/labels.csv", "photo,espèce\n1.png,café\n2.png,thé\n".encode("cp1252"))
    cli("init", "data", "--set", "data.encoding=cp1252")
    written = tomllib.loads(Path("data.toml").read_text())["data"]
    assert (
        written.items() >= {"task": "classification", "input": "photo", "label": "espèce", "encoding": "cp1252"}.items()
    )
    summary = tfmill.convert("data.toml", "out")
    assert summary["classes"] == ["café", "thé"]
    assert summary["warnings"] == []


def test_a_setting_that_does_not_apply_is_not_ignored_in_silence():
    photos(["a/1.png", "b/2.png"])
    assert [warning.split()[0] for warning in converted("data", encoding="gbk")[0]["warnings"]] == ["data.encoding"]
    with pytest.raises(InputError, match=r"data\.label does not apply"):
        converted("data", label="kind")


@pytest.mark.parametrize("inside", ["", "span-3"])
def test_a_span_may_be_an_archive_and_what_lies_beside_spans_is_named(inside):
    photos(f"{span}/{kind}/1.png" for span in ("span-0", "span-1", "span-2", "span-3", "initial") for kind in "ab")
    put("data/span-2/a/notes.pdf", "other")
    put("data/labels.csv", "path,label\n")
    shutil.make_archive("data/span-3", "zip", "data" if inside else "data/span-3", inside or None)
    shutil.rmtree("data/span-3")
    summary, _ = converted("data", settle_seconds=0, window=2, exclude=["span-1"])
    assert summary["classes"] == ["a", "b"]
    assert sum(summary["examples"].values()) == 4
    assert left_out(summary) == {"span-2/a/notes.pdf": 1, "initial/": 2, "labels.csv": 1, "span-0/": 2, "span-1/": 2}


@pytest.mark.slow
def test_a_run_shows_its_plan_and_names_a_new_unused_file_even_when_nothing_else_changed(cli):
    class_folders("data/span-1")
    command = ("run", "data", *FAST_FLAGS, "--set", "data.settle_seconds=0", "--json")
    put("data/old.csv", "path,label\n")
    first = cli(*command)
    Path("data/old.csv").unlink()
    photos(numbered("initial/a/{}.png", 2))
    second = cli(*command)
    assert left_out(first.json) == {"old.csv": 1}
    assert left_out(second.json) == {"initial/": 2}
    assert second.json["status"] == "unchanged"
    assert "old.csv" not in str(second.json["warnings"])
    assert all("Plan      classification" in result.err for result in (first, second))
    assert "old.csv" in Path(first.json["report"]).read_text()


@pytest.mark.slow
def test_a_work_folder_that_serves_a_model_keeps_its_task():
    files = sorted(class_folders("data/img", counts=[("", 50)]).rglob("*.png"))
    names = {"bars": "a", "dots": "b", "stripes": "a b"}
    table("labels.csv", "path,label", ((file.relative_to("data"), names[file.parent.name]) for file in files))
    tfmill.run("data", workdir="work", settings=FAST | {"data.task": "classification"})
    again = tfmill.run("data", workdir="work", settings=FAST)
    assert again["status"] == "unchanged"
    assert again["classes"] == ["a", "a b", "b"]
    assert converted("data")[0]["task"] == "tagging"
