"""The TFDV schema that data is validated against: the work folder's, or one inferred from the statistics."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tensorflow_data_validation.api import validation_api
from tensorflow_metadata.proto.v0 import schema_pb2

from tfmill.base import InputError, text
from tfmill.io import files
from tfmill.store.workdir import Workdir

FORMAT = 1
_HEADER = f"""# format: {FORMAT}
# A TFDV schema. Edit the work folder's copy to say what later data must look like, or delete it to have it inferred
# again. Data that does not fit gets a caveat, and with health.stop_on=schema it stops the run.
"""
# Features to which new data brings new values, so that they get no domain.
_OPEN_FEATURES = ("class_name", "label", "tag_names", "unknown_tags", "target_value", "source", "transcript")
# Any other text feature is categorical if it has few values, which repeat often on average.
_MAX_CATEGORIES = 20
_MIN_EXAMPLES_PER_CATEGORY = 5


def current(workdir: Workdir, statistics: Mapping[str, Any]) -> str:
    """Returns the text of the work folder's schema, or if it has none, of one inferred from each split's statistics."""
    if workdir.schema.exists():
        return read(workdir.schema)
    return _HEADER + _infer(statistics.values())


def read(file: Path) -> str:
    """Returns the text of a schema file, having checked that it parses.

    Raises:
        InputError: It is no TFDV schema, or a newer tfmill wrote it.
    """
    content = text.read_text(file)
    header = re.match(r"# format: (\d+)", content)
    if header:
        files.check_format(file, int(header[1]), FORMAT)
    try:
        if not parsed(content).feature:
            raise text_format.ParseError("it has no feature")
    except text_format.ParseError as error:
        raise InputError(f"{file} is not a TFDV schema: {error}. Fix it, or delete it to have one inferred.") from error
    return content


def parsed(content: str) -> Any:
    """Returns the `Schema` message that this text describes."""
    return text_format.Parse(content, schema_pb2.Schema())


def _infer(splits: Collection[Any]) -> str:
    """From the statistics of all splits, since one that is held out by speaker or site has values of its own."""
    features: dict[str, Any] = {}
    feature_stats: dict[str, list[Any]] = defaultdict(list)  # of each split that has the feature
    for split in splits:
        for feature in validation_api.infer_schema(split, max_string_domain_size=0).feature:
            features[feature.name] = feature
        for stats in split.datasets[0].features:
            feature_stats[stats.path.step[0]].append(stats)

    examples = sum(split.datasets[0].num_examples for split in splits)
    for name, feature in features.items():
        feature.ClearField("bool_domain")  # inferred from the values 0 and 1, though a third class may follow
        if sum(map(_examples_with_feature, feature_stats[name])) < examples:
            feature.ClearField("presence")
            feature.value_count.min = 1
            feature.value_count.max = 1
        counts = _value_counts(feature_stats[name])
        is_categorical = 0 < len(counts) <= min(_MAX_CATEGORIES, counts.total() / _MIN_EXAMPLES_PER_CATEGORY)
        if is_categorical and name not in _OPEN_FEATURES:
            feature.string_domain.value.extend(sorted(counts))
    schema = schema_pb2.Schema(feature=[features[name] for name in sorted(features)])
    return str(text_format.MessageToString(schema, as_utf8=True))


def _examples_with_feature(stats: Any) -> int:
    typed_stats = getattr(stats, stats.WhichOneof("stats"))
    return int(typed_stats.common_stats.num_non_missing)


def _value_counts(feature_stats: list[Any]) -> Counter[str]:
    counts = Counter[str]()
    for stats in feature_stats:
        for bucket in stats.string_stats.rank_histogram.buckets:
            counts[bucket.label] += bucket.sample_count
    return counts
