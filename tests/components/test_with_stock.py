"""Each row of the table in docs/tfx.md."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import tensorflow as tf

import tfmill
from tests import making
from tests.making import FAST, put
from tests.processes import ROOT
from tfmill import components

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("stock")]
MANUAL = (ROOT / "docs/tfx.md").read_text()
ROWS = re.findall(r"(?m)^\| (.*?) \| (.*?) \|", MANUAL.partition("| From | To | Notes |")[2])
PROOFS = {}


def proves(*row):
    return lambda function: PROOFS.setdefault(row, function)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A pipeline in which stock components read what tfmill's wrote."""
    import tensorflow_model_analysis as tfma
    from tfx import v1 as tfx

    from tests.components import stock

    home = tmp_path_factory.mktemp("out")
    settings = FAST | {"gate.slices": "camera", "tune.space.epochs": [3, 4], "infer.path": home / "data/pictures"}
    shutil.copy(making.by_camera(home / "data") / "pictures/train0-0.png", home / "data/pictures/test0-0.png")
    recipe = tfmill.load_recipe(home / "data", workdir=home / "work", settings=settings)
    example_gen = components.ExampleGen(recipe)
    examples = example_gen.outputs["examples"]
    statistics, health, _, transform = early = stock.up_to_transform(recipe, examples)
    schema = components.SchemaGen(recipe, **statistics.outputs)
    tuner = components.Tuner(recipe, examples=examples, **transform.outputs)
    best = tuner.outputs["best_hyperparameters"]
    trainer = components.Trainer(recipe, examples=examples, hyperparameters=best, **transform.outputs)
    evaluator = components.Evaluator(recipe, examples=examples, **trainer.outputs, **health.outputs)
    exporter = components.Exporter(recipe, examples=examples, **trainer.outputs, **evaluator.outputs)
    pusher = components.Pusher(recipe, examples=examples, **trainer.outputs, **evaluator.outputs, **exporter.outputs)
    ours = [
        example_gen,
        *early,
        schema,
        tuner,
        trainer,
        evaluator,
        exporter,
        pusher,
        components.BulkInferrer(recipe, **pusher.outputs),
    ]

    model = trainer.outputs["model"]
    theirs = tfx.components
    inferred = theirs.SchemaGen(**statistics.outputs)
    config = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(signature_name="examples", label_key="label", prediction_key="probabilities")],
        slicing_specs=[tfma.SlicingSpec(), tfma.SlicingSpec(feature_keys=["camera"])],
        metrics_specs=[tfma.MetricsSpec(metrics=[tfma.MetricConfig(class_name="SparseCategoricalAccuracy")])],
    )
    blessings = {"model_blessing": evaluator.outputs["blessing"], "infra_blessing": exporter.outputs["exports"]}
    function = "tests.components.stock.preprocessing_fn"
    nodes = {
        "statistics": theirs.StatisticsGen(examples),
        "schema": inferred,
        "validator": theirs.ExampleValidator(**statistics.outputs, **schema.outputs),
        "transform": theirs.Transform(examples, **schema.outputs, preprocessing_fn=function),
        "again": theirs.Transform(examples, **inferred.outputs, preprocessing_fn=function),
        "trainer": theirs.Trainer(examples=examples, hyperparameters=best, run_fn="tests.components.stock.run_fn"),
        "evaluator": theirs.Evaluator(examples=examples, model=model, eval_config=config),
        "inferrer": theirs.BulkInferrer(
            examples, model, model_spec=tfx.proto.ModelSpec(model_signature_name=["bulk_inferrer"])
        ),
        "pusher": theirs.Pusher(
            model, **blessings, push_destination={"filesystem": {"base_directory": f"{home}/mine"}}
        ),
    }
    artifacts = stock.run(home, *ours, *(node.with_id(name) for name, node in nodes.items()))
    return SimpleNamespace(home=home, at=lambda *key: Path(artifacts[key].uri))


@pytest.fixture(scope="module")
def into(tmp_path_factory, out):
    """A pipeline in which tfmill's components read what stock ones wrote, from the first one's records."""
    from tfx import v1 as tfx

    from tests.components import stock

    home = tmp_path_factory.mktemp("into")
    curated = put(home / "schema.pbtxt", (out.home / "work/schema.pbtxt").read_text().replace('value: "east"', ""))
    recipe = tfmill.load_recipe(home, workdir=home / "work", settings=FAST | {"gate.slices": "camera"})
    splits = [tfx.proto.Input.Split(name=name, pattern=f"Split-{name}/*") for name in ("train", "eval")]
    imported = tfx.components.ImportExampleGen(str(out.at("ExampleGen", "examples")), tfx.proto.Input(splits=splits))
    examples = imported.outputs["examples"]
    schema = tfx.components.ImportSchemaGen(str(curated))
    _, health, _, transform = early = stock.up_to_transform(recipe, examples, **schema.outputs)
    tuner = tfx.components.Tuner(examples, tuner_fn="tests.components.stock.tuner_fn")
    best = tuner.outputs["best_hyperparameters"]
    trainer = components.Trainer(recipe, examples=examples, hyperparameters=best, **transform.outputs)
    evaluator = components.Evaluator(recipe, examples=examples, **trainer.outputs, **health.outputs)
    exporter = components.Exporter(recipe, examples=examples, **trainer.outputs, **evaluator.outputs)
    inferrer = components.BulkInferrer(recipe, examples=examples, model=trainer.outputs["model"])
    nodes = [
        imported,
        schema,
        tuner,
        *early,
        trainer,
        evaluator,
        exporter,
        inferrer,
        components.Report(recipe, **exporter.outputs),
    ]
    artifacts = stock.run(home, *nodes)
    return SimpleNamespace(summary=tfmill.runs(home / "work")[0], at=lambda *key: Path(artifacts[key].uri))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: re.sub(r"\W+", "-", " to ".join(row)).strip("-"))
def test_a_row_of_the_manuals_table_holds(row, request):
    assert set(PROOFS) == set(ROWS)
    proof = PROOFS[row]
    proof(*map(request.getfixturevalue, proof.__code__.co_varnames[: proof.__code__.co_argcount]))


def features(folder):
    from tensorflow_metadata.proto.v0 import statistics_pb2

    (dataset,) = statistics_pb2.DatasetFeatureStatisticsList.FromString(
        (folder / "Split-train/FeatureStats.pb").read_bytes()
    ).datasets
    return dataset.num_examples, {feature.path.step[0]: feature for feature in dataset.features}


def anomalies(folder, split="eval"):
    from tensorflow_metadata.proto.v0 import anomalies_pb2

    return anomalies_pb2.Anomalies.FromString((folder / f"Split-{split}/SchemaDiff.pb").read_bytes()).anomaly_info


def logs(folder):
    from tensorflow_serving.apis import prediction_log_pb2

    records = tf.data.TFRecordDataset(sorted(map(str, folder.glob("prediction_logs*.gz"))), "GZIP").as_numpy_iterator()
    return [prediction_log_pb2.PredictionLog.FromString(record).predict_log for record in records]


def scores(folder):
    import tensorflow_model_analysis as tfma

    slices = tfma.load_eval_result(str(folder)).slicing_metrics
    return {key: {name: value["doubleValue"] for name, value in metrics[""][""].items()} for key, metrics in slices}


@proves("`examples`", "stock StatisticsGen")
def _(out):
    (count, ours), (their_count, theirs) = (
        features(out.at(node, "statistics")) for node in ("StatisticsGen", "statistics")
    )
    assert (count, set(ours)) == (their_count, set(theirs))
    assert ours["label"].num_stats.mean == theirs["label"].num_stats.mean == 1
    assert ours["camera"].string_stats.top_values == theirs["camera"].string_stats.top_values
    assert ours["image"].bytes_stats.avg_num_bytes == theirs["image"].string_stats.avg_length == 432


@proves("`statistics`", "stock SchemaGen")
def _(out):
    import tensorflow_data_validation as tfdv

    schema = tfdv.load_schema_text(str(out.at("schema", "schema") / "schema.pbtxt"))
    assert {feature.name for feature in schema.feature} == set(
        "image height width channels label class_name source camera".split()
    )


@proves("`statistics`, `schema`", "stock ExampleValidator")
def _(out):
    assert not anomalies(out.at("validator", "anomalies"), "train") and not anomalies(out.at("validator", "anomalies"))


@proves("`examples`, `schema`", "stock Transform")
def _(out):
    for node in ("transform", "again"):
        shards = list(map(str, out.at(node, "transformed_examples").glob("Split-eval/*")))
        assert len(list(tf.data.TFRecordDataset(shards, "GZIP"))) == 45


@proves("`anomalies`", "TFDV's `Anomalies`")
def _(out, into):
    assert (
        list(anomalies(out.at("ExampleValidator", "anomalies"))),
        list(anomalies(into.at("ExampleValidator", "anomalies"))),
    ) == ([], ["camera"])


@proves("`health`", "TFDV's `Anomalies`")
def _(out):
    assert "test0-0.png" in anomalies(out.at("DataHealth", "health"))["leaks"].description


@proves("`transform_graph`", "`tft.TFTransformOutput`")
def _(out):
    import tensorflow_transform as tft

    graph = tft.TFTransformOutput(str(out.at("Transform", "transform_graph")))
    records = tf.data.TFRecordDataset(list(map(str, out.at("ExampleGen", "examples").glob("Split-train/*"))))
    images = graph.transform_features_layer()(
        tf.io.parse_example(next(iter(records.batch(999))), graph.raw_feature_spec())
    )["image"]
    assert (images.numpy().mean(), images.numpy().std()) == pytest.approx((0, 1), abs=1e-3)


@proves("`best_hyperparameters`", "stock Trainer")
def _(out):
    received = json.loads((out.at("trainer", "model") / "Format-Serving/given.json").read_text())
    assert received == making.card(out.home / "work/serving/1")["hyperparameters"] != {}


@proves("`examples`, `model`", "stock Evaluator")
def _(out):
    ours, theirs = (scores(out.at(node, "evaluation")) for node in ("Evaluator", "evaluator"))
    assert len(theirs) == 4
    assert {key: row["sparse_categorical_accuracy"] for key, row in theirs.items()} == pytest.approx(
        {key: ours[key]["accuracy"] for key in theirs}
    )


@proves("`examples`, `model`", "stock BulkInferrer")
def _(out):
    predictions = logs(out.at("inferrer", "inference_result"))
    records = (tf.train.Example.FromString(log.request.inputs["examples"].string_val[0]) for log in predictions)
    real = [record.features.feature["class_name"].bytes_list.value[0] for record in records]
    assert len(predictions) == 135
    assert (
        sum(log.response.outputs["label"].string_val == [name] for log, name in zip(predictions, real, strict=True))
        > 125
    )


@proves("`evaluation`", "`tfma.load_eval_result`")
def _(out):
    import tensorflow_model_analysis as tfma

    folder = out.at("Evaluator", "evaluation")
    by_slice = scores(folder)
    card = making.card(out.home / "work/serving/1")
    assert by_slice[()] == card["metrics"] | {"example_count": 44}  # of 45, one repeats a training image
    assert by_slice[(("camera", "east"),)]["example_count"] == 15
    assert sum(row["example_count"] for key, row in by_slice.items() if key and key[0][0] == "camera") == 44
    assert by_slice[(("class_name", "dots"),)]["recall"] == card["details"]["recall.dots"]
    assert tfma.load_validation_result(str(folder)).validation_ok


@proves("`model`, `blessing`, `exports`", "stock Pusher")
def _(out):
    assert len(list(out.home.glob("mine/*/saved_model.pb"))) == 1


@proves("`pushed_model`", "`tf.saved_model.load`")
def _(out):
    serve = tf.saved_model.load(str(out.at("Pusher", "pushed_model"))).signatures["serving_default"]
    assert serve(image_bytes=tf.constant([(out.home / "data/pictures/test0-1.png").read_bytes()]))["label"] == b"dots"
    assert tfmill.lineage(out.home / "work")["steps"][0]["outputs"] == {
        "Examples": [str(out.at("ExampleGen", "examples"))]
    }


@proves("`inference_result`", "TF Serving's `PredictionLog`")
def _(out):
    predictions = {
        log.request.inputs["path"].string_val[0]: log.response.outputs
        for log in logs(out.at("BulkInferrer", "inference_result"))
    }
    assert len(predictions) == 135
    assert tf.make_ndarray(predictions[b"test0-1.png"]["probabilities"]).argmax(1) == [1]


@proves("any ExampleGen", "`examples`")
def _(into):
    assert (into.summary["status"], into.summary["examples"]) == ("passed", {"train": 90, "eval": 45})
    assert [row["value"] for row in into.summary["slices"]] == ["east", "north", "south"]
    assert len(logs(into.at("BulkInferrer", "inference_result"))) == 135


@proves("stock ImportSchemaGen", "`schema`")
def _(into):
    assert [
        caveat for caveat in into.summary["caveats"] if "camera does not fit the schema" in caveat and "east" in caveat
    ]


@proves("stock Tuner", "`hyperparameters`")
def _(into):
    trained = json.loads((into.at("Trainer", "model") / "step.json").read_text())["info"]
    assert (len(trained["history"]), into.summary["trained"]["hyperparameters"]) == (4, {"epochs": 4})


@proves("stock Resolver", "`baseline_model`")
def _(caplog):
    """The manual's own example."""
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)

    def blessed(settings, code=example):
        exec(code.replace('{"train.preset": "quick"}', repr(FAST | settings)), {})
        newest = max(Path("work/runs").glob("*/Evaluator.json"), key=lambda file: file.stat().st_mtime)
        return json.loads(newest.read_text())["info"]

    making.class_folders("photos")
    assert blessed({})["blessed"]
    put(
        "weak.py",
        "import keras\ndef build(num_classes):\n    return keras.Sequential([keras.layers.Cropping2D(((0, 11), (0, 11))), keras.layers.Flatten(), keras.layers.Dense(num_classes)])",
    )
    weak = {"train.model": "weak.py:build", "train.learning_rate": 0.05, "train.epochs": 20}
    worse = blessed(weak)
    assert "worse than the baseline model's" in making.failed(worse)["baseline"] and "trivial" not in making.failed(
        worse
    )
    assert "the gate refused the model: accuracy" in caplog.text
    assert len(list(Path("my-models").glob("*/saved_model.pb"))) == 1
    unwired = blessed(weak, example.replace('baseline_model=resolver.outputs["model"], ', ""))
    assert "worse than the baseline model's" in making.failed(unwired)["baseline"]
