"""The textbook baseline: runs CIFAR-10 through stock TFX components, and prints the accuracy and the Trainer's time."""

import argparse
import json
from pathlib import Path
from typing import Any

from tfx import v1 as tfx  # isort: skip  # it must come before TFMA
import ml_metadata
import tensorflow_model_analysis as tfma

from benchmarks import plain_loop

_MODULE = "benchmarks.textbook_module"


def _eval_config() -> tfma.EvalConfig:
    threshold = tfma.MetricThreshold(value_threshold=tfma.GenericValueThreshold(lower_bound={"value": 0.5}))
    accuracy = tfma.MetricConfig(class_name="SparseCategoricalAccuracy", threshold=threshold)
    return tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(label_key="label")],
        metrics_specs=[tfma.MetricsSpec(metrics=[accuracy])],
        slicing_specs=[tfma.SlicingSpec()],
    )


def _components(records: Path, serving: Path) -> list[Any]:
    splits = [
        tfx.proto.Input.Split(name="train", pattern="train/*"),
        tfx.proto.Input.Split(name="eval", pattern="test/*"),
    ]
    example_gen = tfx.components.ImportExampleGen(str(records), input_config=tfx.proto.Input(splits=splits))
    examples = example_gen.outputs["examples"]
    statistics = tfx.components.StatisticsGen(examples)
    schema_gen = tfx.components.SchemaGen(statistics.outputs["statistics"])
    schema = schema_gen.outputs["schema"]
    validator = tfx.components.ExampleValidator(statistics.outputs["statistics"], schema)
    transform = tfx.components.Transform(examples, schema, preprocessing_fn=f"{_MODULE}.preprocessing_fn")
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn=f"{_MODULE}.run_fn",
    )
    model = trainer.outputs["model"]
    evaluator = tfx.components.Evaluator(examples, model, eval_config=_eval_config())
    destination = {"filesystem": {"base_directory": str(serving)}}
    pusher = tfx.components.Pusher(model, evaluator.outputs["blessing"], push_destination=destination)
    return [example_gen, statistics, schema_gen, validator, transform, trainer, evaluator, pusher]


def _read_results(store: ml_metadata.MetadataStore) -> dict[str, float]:
    (training,) = store.get_executions_by_type("tfx.components.trainer.component.Trainer")
    (evaluation,) = store.get_artifacts_by_type("ModelEvaluation")
    metrics = tfma.load_eval_result(evaluation.uri).get_metrics_for_slice()
    return {
        "accuracy": metrics["sparse_categorical_accuracy"]["doubleValue"],
        "trainer_seconds": (training.last_update_time_since_epoch - training.create_time_since_epoch) / 1000,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("workdir", type=Path, help="a new folder")
    arguments = parser.parse_args()
    workdir = arguments.workdir

    plain_loop.write_records(arguments.data, workdir / "records")
    components = _components(workdir / "records", workdir / "serving")
    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(workdir / "metadata.sqlite"))
    # Beam's default runner would try to download Prism, and TFX would build a package of itself at every step.
    beam_args = ["--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner", f"--setup_file={workdir}/none"]
    pipeline = tfx.dsl.Pipeline("textbook", str(workdir / "root"), connection, components, beam_pipeline_args=beam_args)
    tfx.orchestration.LocalDagRunner().run(pipeline)
    print(json.dumps(_read_results(ml_metadata.MetadataStore(connection))))


if __name__ == "__main__":
    main()
