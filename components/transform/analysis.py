"""Runs tf.Transform's analyzers over the training split on Beam, and reads their results from the graph.

Conversion has added up the pixels of images already. Where that leaves no analyzer, no record is read.
"""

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
from tensorflow_transform.tf_metadata import dataset_metadata, metadata_io, schema_utils
from tfx_bsl.coders import example_coder
from tfx_bsl.public import tfxio

from tfmill.base import InputError, TfmillError
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Beam
from tfmill.data.quality import summaries
from tfmill.io import example_proto, files, tfrecord
from tfmill.io.beam import beam_runner
from tfmill.modalities import user_graph, user_preprocessing
from tfmill.modalities.constants import Constants
from tfmill.modalities.preprocessing import CONSTANT_PREFIX, Preprocessing, Tensors
from tfmill.store.records import Records, read_shard
from tfmill.workarounds import transform_in_place

_BATCH_BYTES = 2**20
_ERROR_CHARACTERS = 800  # shown of a library's error, which ends with its cause
_SCRATCH = ".scratch"


def analyze(
    preprocessing: Preprocessing[Any], records: Records, recipe: Recipe, runner: Beam, folder: Path
) -> dict[str, JsonValue]:
    """Writes the transform graph to `folder`, and returns its constants by name.

    Args:
        preprocessing: The task's built-in preprocessing.
        records: The data set, of which the training split is read.
        recipe: Its `transform.preprocessing` may name a function of the user's, which joins the built-in one.
        runner: The `beam` settings to run with.
        folder: The step's output folder.

    Raises:
        InputError: The user's function fails, or cannot be part of a model.
    """
    train = records.split("train")
    preprocessing = preprocessing.with_total_sums(summaries.total_power_sums(train))
    if recipe.transform.preprocessing:
        return _analyze_with_user_function(preprocessing, records, recipe, runner, folder)
    if preprocessing.total_sums is None or _has_analyzers(preprocessing):
        _write_graph(preprocessing, preprocessing.preprocessing_fn, (), records.shards("train"), runner, folder)
    else:
        _write_graph_in_place(preprocessing, folder)
    return _read_constants(folder, train.read([0]))


def _has_analyzers(preprocessing: Preprocessing[Any]) -> bool:
    return bool(tft.get_analyze_input_columns(preprocessing.preprocessing_fn, _type_specs(preprocessing)))


def _type_specs(preprocessing: Preprocessing[Any]) -> dict[str, tf.TensorSpec]:
    return {name: tf.TensorSpec([None], dtype) for name, dtype in preprocessing.features().items()}


def _write_graph_in_place(preprocessing: Preprocessing[Any], folder: Path) -> None:
    """Writes what `_write_graph` would, for a function without analyzers, which needs no Beam pipeline."""
    feature_spec = preprocessing.feature_spec()
    raw_metadata = dataset_metadata.DatasetMetadata.from_feature_spec(feature_spec)
    with files.writing_folder(folder) as destination:
        transform_in_place.write(preprocessing.preprocessing_fn, feature_spec, _type_specs(preprocessing), destination)
        metadata_io.write_metadata(raw_metadata, str(destination / tft.TFTransformOutput.RAW_METADATA_DIR))


def _analyze_with_user_function(
    built_in: Preprocessing[Any], records: Records, recipe: Recipe, runner: Beam, folder: Path
) -> dict[str, JsonValue]:
    function_name = recipe.transform.preprocessing
    first_record = records.split("train").read([0])
    packed_recipe = recipe.to_json() if runner.runner == "local" else shipping.pack(recipe)
    combined = user_preprocessing.WithUserFunction(built_in, packed_recipe)
    try:
        _write_graph(
            built_in, combined.preprocessing_fn, built_in.SIZE_FEATURES, records.shards("train"), runner, folder
        )
        graph = user_graph.cut(files.local_path(folder) / tft.TFTransformOutput.TRANSFORM_FN_DIR)
        user_preprocessing.check_deterministic(graph, built_in.decode(built_in.parse(first_record)))
    except user_graph.UnusableFunction as reason:
        raise InputError(f"{function_name} {reason}.") from reason
    except (TfmillError, ValueError, TypeError, RuntimeError, tf.errors.OpError) as error:
        if combined.failure:
            raise combined.failure from error
        if isinstance(error, TfmillError):
            raise
        last_lines = str(error)[-_ERROR_CHARACTERS:].strip().split("\n")
        raise InputError(f"{function_name} failed in Transform:", *last_lines) from error
    constants = Constants.from_dict(_read_constants(folder, first_record))
    return dataclasses.replace(constants, own_graph=graph).to_dict()


def _write_graph(
    preprocessing: Preprocessing[Any],
    preprocessing_fn: Callable[[Tensors], Tensors],
    size_features: Sequence[str],
    shards: list[str],
    runner: Beam,
    folder: Path,
) -> None:
    schema = schema_utils.schema_from_feature_spec(preprocessing.feature_spec())
    adapter = tfxio.TFExampleBeamRecord("inmemory", telemetry_descriptors=["tfmill"], schema=schema)
    with (
        files.writing_folder(folder) if runner.runner == "local" else contextlib.nullcontext(folder) as destination,
        beam_runner.running(runner) as pipeline,
        tft_beam.Context(temp_dir=str(destination / _SCRATCH)),
    ):
        read_batches = beam.FlatMap(_record_batches, schema.SerializeToString(), size_features)
        batches = pipeline | beam_runner.spread(shards) | read_batches
        graph = (batches, adapter.TensorAdapterConfig()) | tft_beam.AnalyzeDataset(preprocessing_fn)
        _ = graph | tft_beam.WriteTransformFn(str(destination))
        write_schema = tft_beam.WriteMetadata(str(destination / tft.TFTransformOutput.RAW_METADATA_DIR), pipeline)
        _ = dataset_metadata.DatasetMetadata(schema) | "WriteRawSchema" >> write_schema
    files.remove(folder / _SCRATCH)


def _record_batches(shard: str, schema: bytes, size_features: Sequence[str]) -> Iterator[Any]:
    """Arrow batches of records that agree in their `size_features`.

    They are limited by bytes, as records range from a hundred bytes to many megabytes.
    """

    def size(payload: bytes) -> list[int]:
        features = example_proto.parse(payload) if size_features else {}
        values = [value for name in size_features for value in features[name]]
        return [len(value) if isinstance(value, bytes) else value for value in values]

    decoder = example_coder.ExamplesToRecordBatchDecoder(schema)
    for _, of_one_size in itertools.groupby(read_shard(shard), size):
        yield from map(decoder.DecodeBatch, tfrecord.batched(of_one_size, _BATCH_BYTES))


def _read_constants(folder: Path, serialized: list[bytes]) -> dict[str, JsonValue]:
    """The graph gives each constant as an output feature, so it is run on a record."""
    output = tft.TFTransformOutput(str(files.local_path(folder)))
    transformed = output.transform_features_layer()(tf.io.parse_example(serialized, output.raw_feature_spec()))
    constants = {}
    for name, batch in transformed.items():
        if name.startswith(CONSTANT_PREFIX):
            value = batch[0].numpy()
            constants[name.removeprefix(CONSTANT_PREFIX)] = (
                value.decode() if batch.dtype == tf.string else value.tolist()
            )
    return constants
