"""The schema that data is held against: the work folder's, or one inferred from the statistics."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tensorflow_data_validation.api import validation_api
from tensorflow_metadata.proto.v0 import schema_pb2

from tfmill.base import InputError, text
from tfmill.store.workdir import Workdir

FORMAT = 1
_HEADER = f"""# format: {FORMAT}
# A TFDV schema. Edit the work folder's copy to say what later data must look like, or delete it to have it inferred
# again. Data that does not fit gets a caveat, and with health.stop_on=schema it stops the run.
"""
_OPEN = ("class_name", "label", "tag_names", "target_value", "source", "transcript")  # new data brings new values
_MOST_VALUES, _REPEATS = 20, 5  # of a text feature that is taken to have a fixed set of them


def current(workdir: Workdir, statistics: Mapping[str, Any]) -> str:
    return read(workdir.schema) if workdir.schema.exists() else _HEADER + _inferred(statistics.values())


def read(file: Path) -> str:
    """Its text, which is known to parse."""
    content = text.read_text(file)
    if (stated := re.match(r"# format: (\d+)", content)) and int(stated[1]) > FORMAT:
        raise InputError(f"{file} has format {stated[1]}, and this tfmill reads up to {FORMAT}. Upgrade tfmill.")
    try:
        if not parsed(content).feature:
            raise text_format.ParseError("it has no feature")
    except text_format.ParseError as error:
        raise InputError(
            f"{file} is not a TFDV schema: {error}. Mend it, or delete it to have one inferred."
        ) from error
    return content


def parsed(content: str) -> Any:
    return text_format.Parse(content, schema_pb2.Schema())


def _inferred(splits: Collection[Any]) -> str:
    """From all splits, since one that is held out by speaker or site has values of its own."""
    features: dict[str, Any] = {}
    for split in splits:
        features |= {one.name: one for one in validation_api.infer_schema(split, max_string_domain_size=0).feature}
    total = sum(split.datasets[0].num_examples for split in splits)
    for name, feature in features.items():
        feature.ClearField("bool_domain")  # inferred from the values 0 and 1, though a third class may follow
        each = [one for split in splits for one in split.datasets[0].features if one.path.step[0] == name]
        if sum(getattr(one, one.WhichOneof("stats")).common_stats.num_non_missing for one in each) < total:
            feature.ClearField("presence")
            feature.value_count.min = feature.value_count.max = 1
        values = Counter[str]()
        for bucket in (bucket for one in each for bucket in one.string_stats.rank_histogram.buckets):
            values[bucket.label] += bucket.sample_count
        if name not in _OPEN and 0 < len(values) <= min(_MOST_VALUES, values.total() / _REPEATS):
            feature.string_domain.value.extend(sorted(values))
    schema = schema_pb2.Schema(feature=[features[name] for name in sorted(features)])
    return str(text_format.MessageToString(schema, as_utf8=True))
