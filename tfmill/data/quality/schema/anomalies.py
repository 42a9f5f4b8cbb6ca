"""Validates each split with TFDV: against the schema, and against the training split for skew.

Throughout, `statistics` holds a `DatasetFeatureStatisticsList` for each split, and `anomalies` an `Anomalies` message.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorflow_data_validation.api import validation_api
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

from tfmill.base import InputError, short_list
from tfmill.store.records import Records
from tfmill.store.results import Validated

_MAX_SKEW = 0.2  # how far a value's fraction may differ between splits without a warning
_MIN_EXAMPLES_FOR_SKEW = 100
_SAME_KINDS = "Give the splits the same kinds of example."


def against_schema(statistics: Mapping[str, Any], schema: Any) -> dict[str, Any]:
    """Returns each split's anomalies.

    Raises:
        InputError: TFDV cannot use the schema.
    """
    try:
        return {split: validation_api.validate_statistics(stats, schema) for split, stats in statistics.items()}
    except RuntimeError as error:
        raise InputError(f"TFDV cannot use the schema: {error}") from error


def misfits(anomalies: Mapping[str, Any], whose: str) -> list[str]:
    """Describes the anomalies: one sentence for each feature and reason, however many splits have it.

    Args:
        anomalies: What `against_schema` returned.
        whose: How to name the schema in a sentence.
    """
    splits: dict[tuple[str, str], list[str]] = defaultdict(list)  # by feature and kind of reason
    explanations: dict[tuple[str, str], str] = {}
    for split, split_anomalies in anomalies.items():
        by_feature = sorted(split_anomalies.anomaly_info.items())
        for feature, anomaly in [*by_feature, ("the data set", split_anomalies.dataset_anomaly_info)]:
            for reason in _distinct_reasons(anomaly):
                splits[feature, reason.short_description].append(split)
                explanations.setdefault((feature, reason.short_description), reason.description.strip().rstrip("."))
    advice = "Fix the data, or edit the schema."
    return [
        f"In {' and '.join(splits[feature, kind])}, {feature} does not fit {whose}: {explanation}. {advice}"
        for (feature, kind), explanation in explanations.items()
    ]


def _distinct_reasons(anomaly: Any) -> list[Any]:
    """A missing feature also has the wrong shape, which need not be said."""
    is_missing = any(reason.type == anomaly.FEATURE_TYPE_LOW_FRACTION_PRESENT for reason in anomaly.reason)
    if is_missing:
        return [reason for reason in anomaly.reason if reason.type != anomaly.INVALID_FEATURE_SHAPE]
    return list(anomaly.reason)


def between_splits(statistics: Mapping[str, Any], feature: str | None, anomalies: Mapping[str, Any]) -> Iterator[str]:
    """Yields a warning where a held-out split has values that training lacks, or has them in other proportions.

    Args:
        statistics: The training split's must come first.
        feature: The text feature to compare, such as the class name, or None to compare nothing.
        anomalies: What `against_schema` returned. The anomalies found here are added to it.
    """
    (_, train_stats), *held_out = statistics.items()
    train_features = {stats.path.step[0]: stats for stats in train_stats.datasets[0].features}
    if feature is None or feature not in train_features:
        return
    schema = _skew_schema(feature, train_features[feature].string_stats)
    for split, split_stats in held_out:
        result = validation_api.validate_statistics(split_stats, schema, serving_statistics=train_stats)
        anomalies[split].drift_skew_info.extend(result.drift_skew_info)
        if feature in result.anomaly_info:
            anomaly = result.anomaly_info[feature]
            anomalies[split].anomaly_info[feature].MergeFrom(anomaly)
            for reason in anomaly.reason:
                if reason.type != anomaly.COMPARATOR_L_INFTY_HIGH:  # which is put in plainer words below
                    yield _mismatch_warning(split, feature, reason.description.strip())
        if split_stats.datasets[0].num_examples >= _MIN_EXAMPLES_FOR_SKEW:
            yield from _skew_warnings(split, feature, result)


def _skew_schema(feature: str, train_values: Any) -> Any:
    """A schema of one feature, with an L-infinity skew comparator and the training split's values as its domain."""
    spec = schema_pb2.Feature(name=feature, type=schema_pb2.BYTES)
    spec.skew_comparator.infinity_norm.threshold = _MAX_SKEW
    buckets = train_values.rank_histogram.buckets
    if train_values.unique <= len(buckets):  # else the statistics do not list them all
        spec.string_domain.value.extend(bucket.label for bucket in buckets)
    return schema_pb2.Schema(feature=[spec])


def _skew_warnings(split: str, feature: str, split_anomalies: Any) -> Iterator[str]:
    for skew in split_anomalies.drift_skew_info:
        for measurement in skew.skew_measurements:
            if measurement.value > _MAX_SKEW:
                yield (
                    f"The proportions of {feature} differ between train and {split}, by up to {measurement.value:.0%}. "
                    "Go by a score that weighs them equally, such as gate.metric=balanced_accuracy."
                )


def of_file_formats(records: Records) -> Iterator[str]:
    """Yields a warning for each held-out split with many files of a format that training lacks.

    The records no longer show the format, and a model may tell the splits apart by its compression artifacts.
    """
    if "format" not in records.everything.table.column_names:
        return
    for split in records.splits[1:]:
        train_formats = set(records.split("train").column("format").tolist())
        counts = Counter(records.split(split).column("format").tolist())
        new_formats = sorted(counts.keys() - train_formats)
        fraction = sum(counts[name] for name in new_formats) / counts.total()
        if fraction > _MAX_SKEW:
            reason = f"{fraction:.0%} of its files are {short_list(new_formats)}, and none in training."
            yield _mismatch_warning(split, "format", reason)


def _mismatch_warning(split: str, feature: str, reason: str) -> str:
    return f"The {split} split does not fit the training split's schema in {feature}: {reason} {_SAME_KINDS}"


def of_findings(findings: Mapping[str, str]) -> Any:
    """Returns DataHealth's findings as an `Anomalies` message, each under the name of its kind."""
    anomalies = anomalies_pb2.Anomalies()
    for kind, sentence in findings.items():
        anomaly = anomalies.anomaly_info[kind]
        anomaly.path.step.append(kind)
        anomaly.severity = anomaly.WARNING
        anomaly.short_description = kind
        anomaly.description = sentence
    return anomalies


def write(anomalies: Mapping[str, Any], folder: Path) -> None:
    """Writes each split's anomalies where TFX's ExampleAnomalies artifact has them."""
    for split, split_anomalies in anomalies.items():
        file = folder / Validated.ANOMALIES.format(split)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(split_anomalies.SerializeToString())
