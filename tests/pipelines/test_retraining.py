import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making
from tests.making import CLASSES, FAST, LINEAR, by_source, class_folders, converted, noise, put, snapshot
from tests.pipelines.hooks import listening
from tfmill import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import spans
from tfmill.training import warm_start

AT_ONCE = {"data.settle_seconds": 0}


def span(number, classes=CLASSES, count=30, **options):
    return class_folders(f"data/span-{number}", classes, [("", count)], seed=number, **options)


def taken(**settings):
    return [folder.name for folder in spans.select(Data("data", **{"settle_seconds": 0} | settings)).taken]


@pytest.mark.slow
def test_scheduled_runs_push_good_spans_and_refuse_a_mislabelled_one_until_it_is_excluded():
    with listening() as hook:

        def tick(**settings):
            return tfmill.run("data", workdir="work", settings=FAST | LINEAR | AT_ONCE | hook.settings | settings)

        span(1)
        ticks = [tick(), tick()]
        span(2)
        ticks.append(tick())
        random = np.random.default_rng(0)
        for file in sorted(span(3).rglob("*.png")):
            file.rename(Path("data/span-3", random.choice(CLASSES), file.name))
        serving = snapshot("work/serving")
        ticks.append(tick())
        assert snapshot("work/serving") == serving
        span(10)
        ticks.append(tick(**{"data.exclude": ["span-3"]}))
    assert [tick["status"] for tick in ticks] == ["pushed", "unchanged", "pushed", "refused", "pushed"]
    assert [(entry["name"], entry["cached"]) for entry in ticks[-1]["spans"]] == [
        ("span-1", True),
        ("span-2", True),
        ("span-10", False),
    ]
    assert hook.statuses == ["pushed", "pushed", "refused", "pushed"]
    assert "span-3" in hook.calls[2]["text"]
    assert not any(b"/secret" in content for name, content in snapshot("work").items() if not name.startswith("tfx"))


def test_the_window_takes_the_latest_spans_in_natural_order():
    for name in ("span-1", "span-2", "span-10", "span-11"):
        put(f"data/{name}/a/1.png", noise(0))
    assert taken(window=2, exclude=("span-11",)) == ["span-2", "span-10"]
    with pytest.raises(InputError, match="Did you mean span-1"):
        taken(exclude=("spam-1",))


def test_dated_folders_are_spans_and_a_date_can_be_typed_bare():
    from tfmill.pipelines.recipe_files import parse_overrides

    for day in ("2026-01-31", "2026-02-01"):
        put(f"data/{day}/a/1.png", noise(0))
    assert taken(
        exclude=tfmill.load_recipe("data", settings=parse_overrides(["data.exclude=2026-01-31"])).data.exclude
    ) == ["2026-02-01"]


def test_a_span_that_is_still_being_copied_is_not_taken():
    for number in (1, 2, 3):
        put(f"data/span-{number}/a/1.png", noise(0))
    put("data/span-2/a/2.png.part", b"half")
    done = threading.Event()

    def copy():
        while not done.wait(0.02):
            put("data/span-3/a/growing.png", str(time.time()))

    thread = threading.Thread(target=copy)
    thread.start()
    try:
        assert taken(settle_seconds=1) == ["span-1"]
    finally:
        done.set()
        thread.join()
    assert taken() == ["span-1", "span-3"]
    put("data/span-3/_SUCCESS", b"")
    assert taken() == ["span-3"]


def test_a_class_that_arrives_later_is_appended_and_drift_is_reported():
    span(1, ["dots", "stripes"], 5)
    for number in range(5):
        put(f"data/span-2/bars/{number}.png", noise(number, (12, 12, 3)) // 4)
    summary, records = converted("data", settle_seconds=0)
    assert (summary["classes"], by_source(records)["span-2/bars/0.png"]["label"]) == (["dots", "stripes", "bars"], 2)
    drift = tfmill.check("data", settings=AT_ONCE)["findings"]["drift"]
    assert "share moved by 100%" in drift and "brightness went from" in drift


def test_a_warm_start_names_a_damaged_model(pushed):
    version = Path(shutil.copytree(pushed.summary["model"], "serving/1"))
    (version / "variables/variables.index").write_bytes(b"cut")
    with pytest.raises(InputError, match="The model in serving/1 does not load"):
        warm_start.apply(None, version)


@pytest.mark.slow
def test_a_warm_start_keeps_the_body_renews_the_head_and_then_rests(pushed, cli):
    class_folders(shutil.copytree(pushed.data, "data"), ["ring"])
    shutil.copytree(pushed.workdir, "work")
    settings = [
        "train.warm_start=true",
        "train.learning_rate=1e-9",
        "gate.tolerance=1",
        "train.optimizer=adam",
        "train.epochs=1",
        "train.preset=quick",
    ]
    flags = [part for setting in settings for part in ("--set", setting)]
    result = cli("run", "data", "--workdir", "work", *flags, "--json")
    assert "Starting from version 1, with a fresh head" in result.err
    new, old = (making.weights(model)[:2000] for model in (result.json["candidate"], pushed.summary["model"]))
    np.testing.assert_allclose(new, old, atol=1e-5)
    assert "Trainer" in making.cached(
        cli("run", "data", "--workdir", "work", *flags, "--set", "gate.min.accuracy=0", "--json").json
    )
