"""TFDV's statistics of a split's records."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_data_validation.statistics import stats_impl, stats_options
from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx_bsl.coders import example_coder

from tfmill.io import tfrecord
from tfmill.store import records
from tfmill.store.results import Statistics
from tfmill.store.reuse import Output

_BATCH_BYTES = 2**22
_LISTED = 1000  # values of a text feature; up to so many, a held-out class must be one of the training split's


def of(shards: Iterable[str], heavy: Collection[str]) -> Any:
    """The `heavy` features, pixels and samples, count as bytes: only their lengths are kept."""
    decoder, parts, lengths = example_coder.ExamplesToRecordBatchDecoder(), [], defaultdict(list)
    payloads = (payload for shard in shards for payload in records.payloads(shard))
    for batch in map(decoder.DecodeBatch, tfrecord.batched(payloads, _BATCH_BYTES)):
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in heavy:
            lengths[name].append(pc.binary_length(columns[name].flatten()).to_numpy())
            columns[name] = pa.repeat(pa.scalar([b""], columns[name].type), len(batch))
        # Copied, since each of the decoder's columns keeps its whole batch alive.
        parts.append(pa.table({name: pa.concat_arrays([column]) for name, column in columns.items()}))
    (light,) = pa.concat_tables(parts, promote_options="default").combine_chunks().to_batches()
    found = stats_impl.generate_statistics_in_memory(
        light, stats_options.StatsOptions(num_rank_histogram_buckets=_LISTED)
    )
    for feature in (one for one in found.datasets[0].features if one.path.step[0] in heavy):
        sizes = np.concatenate(lengths[feature.path.step[0]])
        spread = {"avg_num_bytes": sizes.mean(), "min_num_bytes": sizes.min(), "max_num_bytes": sizes.max()}
        as_bytes = statistics_pb2.BytesStatistics(common_stats=feature.string_stats.common_stats, **spread)
        feature.type = feature.BYTES
        feature.bytes_stats.CopyFrom(as_bytes)
    return found


def read(statistics: Output[Statistics]) -> dict[str, Any]:
    """By split."""
    stored = {split: statistics.folder / Statistics.FILE.format(split) for split in statistics.result.splits}
    return {
        split: statistics_pb2.DatasetFeatureStatisticsList.FromString(one.read_bytes()) for split, one in stored.items()
    }
