"""TFDV's statistics of a split's records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_data_validation.statistics import stats_impl, stats_options
from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx_bsl.coders import example_coder

from tfmill.data.quality import summaries
from tfmill.io import tfrecord
from tfmill.store import records
from tfmill.store.records import Records
from tfmill.store.results import Statistics
from tfmill.store.reuse import Output

_BATCH_BYTES = 2**22
_LISTED_VALUES = 1000  # of a text feature; up to so many, a held-out class must be one of the training split's


def of_split(data: Records, split: str, heavy: Collection[str]) -> Any:
    """Returns what `of` would for the split's shards, from the outlines in the index where it has them."""
    examples = data.split(split)
    lengths = summaries.emptied_lengths(examples, heavy)
    if lengths is None:
        return of(data.shards(split), heavy)
    outlines = examples.column(summaries.OUTLINE).tolist()
    return _generate(example_coder.ExamplesToRecordBatchDecoder().DecodeBatch(outlines), lengths)


def of(shards: Iterable[str], heavy: Collection[str]) -> Any:
    """Computes the statistics of one split, as a `DatasetFeatureStatisticsList`.

    Args:
        shards: The split's TFRecord files.
        heavy: The features with pixels or audio samples. Only their lengths are kept in memory, and described.
    """
    table, lengths = _read_without_heavy_values(shards, heavy)
    return _generate(table, {name: np.concatenate(parts) for name, parts in lengths.items()})


def _generate(table: pa.RecordBatch, lengths: Mapping[str, np.ndarray]) -> Any:
    """From records whose heavy features are empty, and the lengths that those had."""
    options = stats_options.StatsOptions(num_rank_histogram_buckets=_LISTED_VALUES)
    statistics = stats_impl.generate_statistics_in_memory(table, options)
    for feature in statistics.datasets[0].features:
        name = feature.path.step[0]
        if name in lengths:
            _describe_as_bytes(feature, lengths[name])
    return statistics


def _read_without_heavy_values(
    shards: Iterable[str], heavy: Collection[str]
) -> tuple[pa.RecordBatch, dict[str, list[np.ndarray]]]:
    """The records with their heavy features emptied, and the lengths that those had, batch by batch."""
    decoder = example_coder.ExamplesToRecordBatchDecoder()
    tables = []
    lengths = defaultdict(list)
    payloads = (payload for shard in shards for payload in records.read_shard(shard))
    for batch in map(decoder.DecodeBatch, tfrecord.batched(payloads, _BATCH_BYTES)):
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in heavy:
            lengths[name].append(pc.binary_length(columns[name].flatten()).to_numpy())
            columns[name] = pa.repeat(pa.scalar([b""], columns[name].type), len(batch))
        # Copied, since each of the decoder's columns keeps its whole batch alive.
        tables.append(pa.table({name: pa.concat_arrays([column]) for name, column in columns.items()}))
    (combined,) = pa.concat_tables(tables, promote_options="default").combine_chunks().to_batches()
    return combined, lengths


def _describe_as_bytes(feature: Any, lengths: np.ndarray) -> None:
    bytes_stats = statistics_pb2.BytesStatistics(
        common_stats=feature.string_stats.common_stats,
        avg_num_bytes=lengths.mean(),
        min_num_bytes=lengths.min(),
        max_num_bytes=lengths.max(),
    )
    feature.type = feature.BYTES
    feature.bytes_stats.CopyFrom(bytes_stats)


def read(statistics: Output[Statistics]) -> dict[str, Any]:
    """Reads what StatisticsGen wrote: a `DatasetFeatureStatisticsList` for each split."""
    by_split = {}
    for split in statistics.result.splits:
        file = statistics.folder / Statistics.FILE.format(split)
        by_split[split] = statistics_pb2.DatasetFeatureStatisticsList.FromString(file.read_bytes())
    return by_split
