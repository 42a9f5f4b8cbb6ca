"""The baseline: CIFAR-10 through stock TFX components. Arguments: DATA and a work folder."""

import json
import sys
from pathlib import Path

from tfx import v1 as tfx  # isort: skip  # it must come before TFMA
import ml_metadata
import tensorflow_model_analysis as tfma

from benchmarks import plain_loop


def run(data: Path, work: Path) -> dict[str, float]:
    plain_loop.write(data, work / "records")
    splits = [
        tfx.proto.Input.Split(name=name, pattern=f"{folder}/*")
        for name, folder in (("train", "train"), ("eval", "test"))
    ]
    example_gen = tfx.components.ImportExampleGen(str(work / "records"), input_config=tfx.proto.Input(splits=splits))
    examples = example_gen.outputs["examples"]
    statistics = tfx.components.StatisticsGen(examples)
    schema_gen = tfx.components.SchemaGen(statistics.outputs["statistics"])
    schema = schema_gen.outputs["schema"]
    validator = tfx.components.ExampleValidator(statistics.outputs["statistics"], schema)
    transform = tfx.components.Transform(
        examples, schema, preprocessing_fn="benchmarks.textbook_module.preprocessing_fn"
    )
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn="benchmarks.textbook_module.run_fn",
    )
    bound = tfma.MetricThreshold(value_threshold=tfma.GenericValueThreshold(lower_bound={"value": 0.5}))
    config = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(label_key="label")],
        metrics_specs=[
            tfma.MetricsSpec(metrics=[tfma.MetricConfig(class_name="SparseCategoricalAccuracy", threshold=bound)])
        ],
        slicing_specs=[tfma.SlicingSpec()],
    )
    evaluator = tfx.components.Evaluator(examples, trainer.outputs["model"], eval_config=config)
    destination = {"filesystem": {"base_directory": str(work / "serving")}}
    pusher = tfx.components.Pusher(
        trainer.outputs["model"], evaluator.outputs["blessing"], push_destination=destination
    )
    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(work / "metadata.sqlite"))
    nodes = [example_gen, statistics, schema_gen, validator, transform, trainer, evaluator, pusher]
    # Beam's default runner would try to download Prism, and TFX would build a package of itself at every step.
    beam = ["--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner", f"--setup_file={work}/none"]
    pipeline = tfx.dsl.Pipeline("textbook", str(work / "root"), connection, nodes, beam_pipeline_args=beam)
    tfx.orchestration.LocalDagRunner().run(pipeline)

    store = ml_metadata.MetadataStore(connection)
    (training,) = store.get_executions_by_type("tfx.components.trainer.component.Trainer")
    (evaluation,) = store.get_artifacts_by_type("ModelEvaluation")
    metrics = tfma.load_eval_result(evaluation.uri).get_metrics_for_slice()
    return {
        "accuracy": metrics["sparse_categorical_accuracy"]["doubleValue"],
        "trainer_seconds": (training.last_update_time_since_epoch - training.create_time_since_epoch) / 1000,
    }


if __name__ == "__main__":
    print(json.dumps(run(*map(Path, sys.argv[1:]))))
