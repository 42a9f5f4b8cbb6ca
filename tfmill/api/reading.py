"""Converted records as a tf.data.Dataset."""

import os

import tensorflow as tf

from tfmill import tasks
from tfmill.base import InputError
from tfmill.data.formats import splits
from tfmill.io import files
from tfmill.store.records import Records

_SHUFFLE_BYTES = 2**28


def dataset(folder: files.Location, split: str, batch_size: int, shuffle: bool, seed: int | None) -> tf.data.Dataset:
    records = Records.open(files.path(folder))
    name = records.gate_split if splits.role(split) == "test" else splits.role(split)
    if name not in records.splits:
        raise InputError(f"{folder} has no split {split!r}. It has: {', '.join(records.splits)}.")
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}.")
    task = tasks.restore(records.description)
    shards, lengths = list(map(os.fsencode, records.shards(name))), records.split(name).column("length")
    names = tf.data.Dataset.from_tensor_slices(shards)
    serialized = (names.shuffle(len(shards), seed) if shuffle else names).interleave(
        tf.data.TFRecordDataset, cycle_length=min(len(shards), 16), num_parallel_calls=tf.data.AUTOTUNE
    )
    if shuffle:
        serialized = serialized.shuffle(min(len(lengths), 1 + _SHUFFLE_BYTES // int(lengths.mean())), seed)
    counted = serialized.apply(tf.data.experimental.assert_cardinality(len(lengths)))
    return task.preprocessing.batches(counted, batch_size).prefetch(tf.data.AUTOTUNE)
