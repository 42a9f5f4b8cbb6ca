"""Recipes are read, overridden and checked before any work is done."""

import subprocess
import sys
from pathlib import Path

import pytest

import tfmill
from tests.making import class_folders, put
from tests.processes import ROOT
from tfmill import InputError, load_recipe
from tfmill.config import choices, shipping
from tfmill.config.recipe import KEYS
from tfmill.pipelines.recipe_files import READY_MADE, parse_overrides

RECIPE = 'format = 1\n[data]\npath = "fotos é"\nimage_size = [8, 6]\n[gate]\nmin.accuracy = 0.5\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_recipe_reads_the_same_however_it_was_saved(encoding, newline, tmp_path):
    recipe = load_recipe(put("sub/r.toml", RECIPE.replace("\n", newline).encode(encoding)))
    assert recipe.data.path == str(tmp_path / "sub/fotos é")
    assert (recipe.data.image_size, recipe.gate.min) == ((8, 6), {"accuracy": 0.5})
    assert shipping.unpack(recipe.to_json()) == recipe


def test_set_overrides_the_recipe_and_reads_toml_or_text():
    settings = parse_overrides(["train.preset=quick", "data.image_size=4", "train.flip=false", "gate.min.accuracy=1"])
    recipe = load_recipe(put("r.toml", RECIPE), settings=settings)
    assert (recipe.train.preset, recipe.train.flip) == ("quick", False)
    assert (recipe.data.image_size, recipe.gate.min) == ((4, 4), {"accuracy": 1})


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs"),
        ("epochs=3", "Did you mean train.epochs"),
        ("train.epochs=0", "whole number from 1"),
        ("train.epochs=true", "whole number"),
        ("train.preset=fast", "one of quick, standard, best"),
        ("gate.min.acuracy=0.9", "Did you mean accuracy"),
        ("gate.min.accuracy=95", "Did you mean 0.95"),
        ("gate.min=0.9", "needs a name"),
        ("data.max_skipped=nan", "a number from 0 to 1"),
        ("data.image_size=99999", "from 1 to 4096"),
        ("train.epochs", "KEY=VALUE"),
        ("train.epochs.most=3", "Unknown setting train.epochs.most"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        load_recipe(settings=parse_overrides([assignment]))


@pytest.mark.parametrize(
    ("content", "message"),
    [("[data\n", "not valid TOML.*line 1"), ("format = 9\n", "Upgrade tfmill"), ("", "no data.path")],
)
def test_a_bad_recipe_is_named(content, message):
    with pytest.raises(InputError, match=message):
        load_recipe(put("r.toml", content))


@pytest.mark.parametrize("name", READY_MADE)
def test_ready_made_recipes_load(name):
    assert load_recipe(name, settings={"data.path": "mine"}).name == name


def test_init_writes_a_recipe_that_fits_and_overwrites_nothing(cli, tmp_path):
    class_folders('my "shapes"', size=(10, 14))
    assert cli("init", 'my "shapes"', "--out", "r.toml", "--set", "gate.min.recall.dots=0.5").status == 0
    recipe = load_recipe("r.toml")
    assert (recipe.data.path, recipe.data.image_size) == (str(tmp_path / 'my "shapes"'), (10, 14))
    assert recipe.gate.min == {"recall.dots": 0.5}
    assert cli("init", 'my "shapes"', "--out", "r.toml").status == 2
    assert load_recipe("r.toml") == recipe


def test_every_key_is_in_the_manual():
    manual = (ROOT / "docs/reference-keys.md").read_text()
    assert [key for key in KEYS if f"`{key}" not in manual] == []


def test_every_key_is_explained_in_whole_sentences():
    for key, field in KEYS.items():
        meaning = field.metadata["meaning"]
        assert not meaning[0].islower() and meaning.endswith("."), key
        assert "\n" not in meaning, key  # `tfmill init` writes it as a comment


def test_help_and_a_bad_recipe_load_nothing_heavy():
    script = (
        "import sys; from tfmill import cli; assert cli.main(['run', '--set', 'train.epoch=1']) == 2;"
        "print(sorted({'tensorflow', 'tfx', 'apache_beam', 'numpy', 'PIL'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_each_data_set_gets_a_work_folder_of_its_own(cli):
    targets = (put("parts.v1/a", "").parent, put("parts.v2/a", "").parent, put("more.tar.gz", ""))
    assert [Path(load_recipe(target).workdir).name for target in targets] == ["parts-v1", "parts-v2", "more"]
    assert cli("run", "parts.v1", "--workdir", "parts.v1").status == 2
    assert [file.name for file in Path("parts.v1").iterdir()] == ["a"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.optimizer=adamww", "Did you mean adamw"),
        ("train.loss=focall", "Did you mean focal"),
        ("train.loss=mean_square_error", "Did you mean mean_squared_error"),
        ("train.augment=flip,cutot", "Did you mean cutout"),
        ("train.callbacks=early_stoping", "Did you mean early_stopping"),
        ("train.model=forrest", "Did you mean forest"),
        ("data.format=folder", "Did you mean folders"),
        ("export.formats=tflite,tfjss", "Did you mean tfjs"),
        ("gate.metric=acuracy", "Did you mean accuracy"),
        ("gate.min.recall.psnr=95", "Did you mean 0.95"),
    ],
)
def test_a_misspelt_name_is_refused_before_any_work(assignment, message, cli):
    result = cli("run", "--workdir", "work", "--set", assignment)
    assert result.status == 2
    assert message in result.err
    assert not Path("work").exists()


@pytest.mark.parametrize(
    ("key", "name", "offered"), [("train.augment", "mask", "flip"), ("train.loss", "ctc", "crossentropy")]
)
def test_a_name_of_another_task_is_refused_once_the_data_shows_its_task(key, name, offered):
    with pytest.raises(InputError, match=f"{key} for classification takes {offered}, .*; not '{name}'"):
        tfmill.run(class_folders("data"), workdir="work", settings={key: name, "gate.min.psnr": 30})
    assert not Path("work/steps/Transform").exists()


def test_the_listed_optimizers_and_losses_are_those_of_keras():
    import keras
    from keras.src.losses import ALL_OBJECTS_DICT

    kinds = {name.lower() for name, kind in vars(keras.optimizers).items() if isinstance(kind, type)}
    assert set(choices.OPTIMIZERS) == {name for name in kinds if "optimizer" not in name}
    assert set(choices.KERAS_LOSSES) == set(ALL_OBJECTS_DICT) - {"Loss", "LossFunctionWrapper", "CTC", "ctc"}
