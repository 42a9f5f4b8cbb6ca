"""Transform: tf.Transform over the training split. It writes the graph and its constants, and no float images."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from pydantic import JsonValue
from tensorflow_transform.tf_metadata import dataset_metadata, schema_utils
from tfx_bsl.coders import example_coder
from tfx_bsl.public import tfxio

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.backends import beam_runner
from tfmill.core.base import events, files
from tfmill.core.formats import tfrecord
from tfmill.core.formats.records import Records
from tfmill.core.recipe.settings import Beam
from tfmill.core.store.results import Converted, Transformed, Validated
from tfmill.core.store.reuse import Output
from tfmill.core.tasks.preprocessing import CONSTANT, Preprocessing

_BATCH_BYTES = 2**20


class Executor(step.Executor[Transformed]):
    def produce(self, examples: Output[Converted], anomalies: Output[Validated]) -> Output[Transformed]:
        task, layout = tasks.restore(examples.result)

        def build(folder: Path) -> Transformed:
            data = Records.open(examples.folder)
            runner = beam_runner.for_any_graph(self.recipe.beam, Transformed.STEP)
            with events.listener().progress("Analyzing", None):
                _analyze(task.preprocessing(layout), data.shards("train"), folder, runner)
                return Transformed(constants=_constants(folder, data.split("train").read([0])))

        return self.obtain(self.key(examples.result.content["train"], runs=task.code(task.preprocessing)), build)


def _analyze(preprocessing: Preprocessing[Any], shards: list[str], folder: Path, settings: Beam) -> None:
    schema = schema_utils.schema_from_feature_spec(preprocessing.spec())
    adapter = tfxio.TFExampleBeamRecord("inmemory", telemetry_descriptors=["tfmill"], schema=schema)
    with (
        files.filling(folder) if settings.runner == "local" else contextlib.nullcontext(folder) as home,
        beam_runner.running(settings) as pipeline,
        tft_beam.Context(temp_dir=str(home / ".scratch")),
    ):
        batches = pipeline | beam_runner.spread(shards) | beam.FlatMap(_batches, schema.SerializeToString())
        dataset = (batches, adapter.TensorAdapterConfig())
        graph = dataset | tft_beam.AnalyzeDataset(preprocessing.preprocessing_fn)
        _ = graph | tft_beam.WriteTransformFn(str(home))
        _ = dataset_metadata.DatasetMetadata(schema) | "WriteRawSchema" >> tft_beam.WriteMetadata(
            str(home / tft.TFTransformOutput.RAW_METADATA_DIR), pipeline
        )
    files.remove(folder / ".scratch")


def _batches(shard: str, schema: bytes) -> Iterator[Any]:
    """Batched by bytes, as records range from a hundred bytes to many megabytes."""
    decoder, batch, size = example_coder.ExamplesToRecordBatchDecoder(schema), [], 0
    with files.reading(shard) as stream:
        for _, payload in tfrecord.records(stream):
            batch.append(payload)
            size += len(payload)
            if size >= _BATCH_BYTES:
                yield decoder.DecodeBatch(batch)
                batch, size = [], 0
    if batch:
        yield decoder.DecodeBatch(batch)


def _constants(folder: Path, serialized: list[bytes]) -> dict[str, JsonValue]:
    output = tft.TFTransformOutput(str(files.local(folder)))
    transformed = output.transform_features_layer()(tf.io.parse_example(serialized, output.raw_feature_spec()))
    constants = {name.removeprefix(CONSTANT): transformed[name][0] for name in transformed if name.startswith(CONSTANT)}
    return {name: c.numpy().decode() if c.dtype == tf.string else c.numpy().tolist() for name, c in constants.items()}


class Transform(step.Component):
    """Inputs: `examples`, `anomalies`. Output: `transform_graph`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "anomalies")
