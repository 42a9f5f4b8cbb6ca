"""Transform: tf.Transform over the training split. It writes the graph and its constants, and no float images."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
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

from tfmill import tasks
from tfmill.base import InputError, TfmillError, events
from tfmill.components import step
from tfmill.config import shipping
from tfmill.config.settings import Beam
from tfmill.io import example_proto, files, tfrecord
from tfmill.io.beam import beam_runner
from tfmill.modalities import user_graph, user_preprocessing
from tfmill.modalities.constants import Constants
from tfmill.modalities.preprocessing import CONSTANT_PREFIX, Preprocessing, Tensors
from tfmill.store.records import Records, payloads
from tfmill.store.results import Converted, Transformed, Validated
from tfmill.store.reuse import Output

_BATCH_BYTES = 2**20


class Executor(step.Executor[Transformed]):
    def produce(self, examples: Output[Converted], anomalies: Output[Validated]) -> Output[Transformed]:
        task = tasks.restore(examples.result)
        preprocessing = task.preprocessing

        def build(folder: Path) -> Transformed:
            data = Records.open(examples.folder)
            runner = beam_runner.for_any_graph(self.recipe.beam, Transformed.STEP)
            with events.listener().progress("Analyzing", None):
                if self.recipe.transform.preprocessing:
                    return Transformed(constants=self._with_own(preprocessing, data, folder, runner))
                _analyze(preprocessing, preprocessing.preprocessing_fn, (), data.shards("train"), folder, runner)
                return Transformed(constants=_constants(folder, data.split("train").read([0])))

        depends_on = examples.result.content["train"], self.recipe.own_code("transform")
        return self.obtain(self.key(*depends_on, runs=task.code("preprocessing")), build)

    def _with_own(self, usual: Preprocessing[Any], data: Records, folder: Path, runner: Beam) -> dict[str, JsonValue]:
        recipe, first = self.recipe, data.split("train").read([0])
        own = user_preprocessing.WithUserFunction(
            usual, recipe.to_json() if runner.runner == "local" else shipping.pack(recipe)
        )
        try:
            _analyze(usual, own.preprocessing_fn, usual.SIZE_FEATURES, data.shards("train"), folder, runner)
            graph = user_graph.cut(files.local(folder) / tft.TFTransformOutput.TRANSFORM_FN_DIR)
            user_preprocessing.check_deterministic(graph, usual.decode(usual.parse(first)))
        except user_graph.UnusableFunction as reason:
            raise InputError(f"{recipe.transform.preprocessing} {reason}.") from reason
        except (TfmillError, ValueError, TypeError, RuntimeError, tf.errors.OpError) as error:
            problem = f"{recipe.transform.preprocessing} failed in Transform:", *str(error)[-800:].strip().split("\n")
            raise own.failure or (error if isinstance(error, TfmillError) else InputError(*problem)) from error
        return dataclasses.replace(Constants.from_dict(_constants(folder, first)), own_graph=graph).to_dict()


def _analyze(
    preprocessing: Preprocessing[Any],
    function: Callable[[Tensors], Tensors],
    sized_by: Sequence[str],
    shards: list[str],
    folder: Path,
    settings: Beam,
) -> None:
    schema = schema_utils.schema_from_feature_spec(preprocessing.feature_spec())
    adapter = tfxio.TFExampleBeamRecord("inmemory", telemetry_descriptors=["tfmill"], schema=schema)
    with (
        files.filling(folder) if settings.runner == "local" else contextlib.nullcontext(folder) as home,
        beam_runner.running(settings) as pipeline,
        tft_beam.Context(temp_dir=str(home / ".scratch")),
    ):
        batches = pipeline | beam_runner.spread(shards) | beam.FlatMap(_batches, schema.SerializeToString(), sized_by)
        dataset = (batches, adapter.TensorAdapterConfig())
        graph = dataset | tft_beam.AnalyzeDataset(function)
        _ = graph | tft_beam.WriteTransformFn(str(home))
        _ = dataset_metadata.DatasetMetadata(schema) | "WriteRawSchema" >> tft_beam.WriteMetadata(
            str(home / tft.TFTransformOutput.RAW_METADATA_DIR), pipeline
        )
    files.remove(folder / ".scratch")


def _batches(shard: str, schema: bytes, sized_by: Sequence[str]) -> Iterator[Any]:
    """Batched by bytes, as records range from a hundred bytes to many megabytes."""

    def size(payload: bytes) -> list[int]:
        features = example_proto.parse(payload) if sized_by else {}
        return [len(one) if isinstance(one, bytes) else one for name in sized_by for one in features[name]]

    decoder = example_coder.ExamplesToRecordBatchDecoder(schema)
    for _, alike in itertools.groupby(payloads(shard), size):
        yield from map(decoder.DecodeBatch, tfrecord.batched(alike, _BATCH_BYTES))


def _constants(folder: Path, serialized: list[bytes]) -> dict[str, JsonValue]:
    output = tft.TFTransformOutput(str(files.local(folder)))
    transformed = output.transform_features_layer()(tf.io.parse_example(serialized, output.raw_feature_spec()))
    constants = {
        name.removeprefix(CONSTANT_PREFIX): transformed[name][0]
        for name in transformed
        if name.startswith(CONSTANT_PREFIX)
    }
    return {name: c.numpy().decode() if c.dtype == tf.string else c.numpy().tolist() for name, c in constants.items()}


class Transform(step.Component):
    """Inputs: `examples`, `anomalies`. Output: `transform_graph`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "anomalies")
