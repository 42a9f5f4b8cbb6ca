"""Pipelines of one's own, and the functions that stock components take."""

import json
from pathlib import Path

import keras_tuner
import ml_metadata
import tensorflow as tf
import tensorflow_transform as tft
from tfx import v1 as tfx

from tfmill import components

BEAM = ["--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner", "--sdk_container_image=unused"]


def up_to_transform(recipe, examples, **schema):
    statistics = components.StatisticsGen(recipe, examples=examples)
    health = components.DataHealth(recipe, examples=examples)
    validator = components.ExampleValidator(recipe, examples=examples, **statistics.outputs, **health.outputs, **schema)
    return statistics, health, validator, components.Transform(recipe, examples=examples, **validator.outputs)


def run(home, *nodes):
    """The latest artifact of each output, by node and channel."""
    config = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{home}/mlmd.sqlite")
    options = {"metadata_connection_config": config, "beam_pipeline_args": BEAM}
    tfx.orchestration.LocalDagRunner().run(tfx.dsl.Pipeline("mine", f"{home}/root", components=list(nodes), **options))
    store = ml_metadata.MetadataStore(config)
    artifacts = {}
    for node in nodes:
        context = store.get_context_by_type_and_name("node", f"mine.{node.id}")
        latest = max(execution.id for execution in store.get_executions_by_context(context.id))
        for event in store.get_events_by_execution_ids([latest]):
            if event.type == event.OUTPUT:
                (artifacts[node.id, event.path.steps[0].key],) = store.get_artifacts_by_id([event.artifact_id])
    return artifacts


def preprocessing_fn(inputs):
    pixels = tf.reshape(tf.io.decode_raw(inputs["image"], tf.uint8), [-1, 12 * 12 * 3])
    return {"pixels": tft.scale_to_0_1(pixels), "camera": tft.compute_and_apply_vocabulary(inputs["camera"])}


def run_fn(fn_args):
    Path(fn_args.serving_model_dir).mkdir(parents=True)
    values = keras_tuner.HyperParameters.from_config(fn_args.hyperparameters).values
    Path(fn_args.serving_model_dir, "given.json").write_text(json.dumps(values))


class _Nearest(keras_tuner.GridSearch):
    def run_trial(self, trial):
        return abs(trial.hyperparameters.Choice("epochs", [1, 4, 9]) - 4)


def tuner_fn(fn_args):
    return tfx.components.TunerFnResult(
        _Nearest(max_trials=3, directory=fn_args.working_dir, project_name="epochs"), {}
    )
