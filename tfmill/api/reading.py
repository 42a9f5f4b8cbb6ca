"""`tfmill.dataset`: converted records as a tf.data.Dataset."""

import os

import tensorflow as tf

from tfmill import tasks
from tfmill.base import InputError
from tfmill.data.formats import splits
from tfmill.io import files
from tfmill.store.records import Records

_SHUFFLE_BUFFER_BYTES = 2**28
_MAX_OPEN_SHARDS = 16


def dataset(folder: files.Location, split: str, batch_size: int, shuffle: bool, seed: int | None) -> tf.data.Dataset:
    """Returns the batches of one split. `tfmill.dataset` documents the arguments."""
    records = Records.open(files.path(folder))
    role = splits.role(split)
    split_name = records.gate_split if role == "test" else role
    if split_name not in records.splits:
        raise InputError(f"{folder} has no split {split!r}. It has: {', '.join(records.splits)}.")
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}.")
    task = tasks.restore(records.description)
    shards = [os.fsencode(shard) for shard in records.shards(split_name)]
    record_lengths = records.split(split_name).column("length")
    count = len(record_lengths)

    shard_files = tf.data.Dataset.from_tensor_slices(shards)
    if shuffle:
        shard_files = shard_files.shuffle(len(shards), seed)
    serialized = shard_files.interleave(
        tf.data.TFRecordDataset, cycle_length=min(len(shards), _MAX_OPEN_SHARDS), num_parallel_calls=tf.data.AUTOTUNE
    )
    if shuffle:
        buffer_size = 1 + _SHUFFLE_BUFFER_BYTES // int(record_lengths.mean())
        serialized = serialized.shuffle(min(count, buffer_size), seed)
    serialized = serialized.apply(tf.data.experimental.assert_cardinality(count))
    return task.preprocessing.batches(serialized, batch_size).prefetch(tf.data.AUTOTUNE)
