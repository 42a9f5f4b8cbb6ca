"""What TFDV finds wrong with each split: against the schema, and against the training split."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorflow_data_validation.api import validation_api
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

from tfmill.base import InputError, some
from tfmill.store.records import Records
from tfmill.store.results import Validated

_SKEW = 0.2  # how far a value's share may differ between splits without a warning
_SAME_KINDS = "Give the splits the same kinds of example."


def against_schema(statistics: Mapping[str, Any], schema: Any) -> dict[str, Any]:
    try:
        return {split: validation_api.validate_statistics(found, schema) for split, found in statistics.items()}
    except RuntimeError as error:
        raise InputError(f"TFDV cannot use the schema: {error}") from error


def misfits(anomalies: Mapping[str, Any], whose: str) -> list[str]:
    """One sentence for each feature and reason, however many splits have it."""
    found: dict[tuple[str, str], tuple[list[str], str]] = {}
    for split, own in anomalies.items():
        for name, anomaly in [*sorted(own.anomaly_info.items()), ("the data set", own.dataset_anomaly_info)]:
            is_absent = any(one.type == anomaly.FEATURE_TYPE_LOW_FRACTION_PRESENT for one in anomaly.reason)
            for reason in (
                one for one in anomaly.reason if not (is_absent and one.type == anomaly.INVALID_FEATURE_SHAPE)
            ):
                found.setdefault((name, reason.short_description), ([], reason.description.strip()))[0].append(split)
    return [
        f"In {' and '.join(splits)}, {name} does not fit {whose}: {why.rstrip('.')}. Mend the data, or edit the schema."
        for (name, _), (splits, why) in found.items()
    ]


def between_splits(statistics: Mapping[str, Any], feature: str | None, anomalies: Mapping[str, Any]) -> Iterator[str]:
    """Holds the other splits' values of that feature against the training split's, and adds to their `anomalies`."""
    (_, train), *others = statistics.items()
    seen = next((one.string_stats for one in train.datasets[0].features if one.path.step[0] == feature), None)
    if seen is None:
        return
    wanted = schema_pb2.Feature(name=feature, type=schema_pb2.BYTES)
    wanted.skew_comparator.infinity_norm.threshold = _SKEW
    if seen.unique <= len(seen.rank_histogram.buckets):
        wanted.string_domain.value.extend(bucket.label for bucket in seen.rank_histogram.buckets)
    for split, found in others:
        own = validation_api.validate_statistics(found, schema_pb2.Schema(feature=[wanted]), serving_statistics=train)
        anomalies[split].drift_skew_info.extend(own.drift_skew_info)
        if feature in own.anomaly_info:
            anomalies[split].anomaly_info[feature].MergeFrom(anomaly := own.anomaly_info[feature])
            reasons = (one.description.strip() for one in anomaly.reason if one.type != anomaly.COMPARATOR_L_INFTY_HIGH)
            yield from (_unlike(split, str(feature), reason) for reason in reasons)
        for measured in (one for skew in own.drift_skew_info for one in skew.skew_measurements):
            if measured.value > _SKEW and found.datasets[0].num_examples >= 100:
                yield (
                    f"The shares of {feature} differ between train and {split}, by up to {measured.value:.0%}. "
                    "Go by a score that weighs them equally, such as gate.metric=balanced_accuracy."
                )


def of_file_formats(records: Records) -> Iterator[str]:
    """The records no longer show them, and a model may tell the splits apart by their traces."""
    for split in records.splits[1:] if "format" in records.everything.table.column_names else ():
        known, own = (Counter(records.split(name).column("format").tolist()) for name in ("train", split))
        new = sorted(own.keys() - known.keys())
        if (share := sum(own[name] for name in new) / own.total()) > _SKEW:
            yield _unlike(split, "format", f"{share:.0%} of its files are {some(new)}, and none in training.")


def _unlike(split: str, feature: str, reason: str) -> str:
    return f"The {split} split does not fit the training split's schema in {feature}: {reason} {_SAME_KINDS}"


def of_findings(findings: Mapping[str, str]) -> Any:
    """DataHealth's, each under the name of its kind."""
    anomalies = anomalies_pb2.Anomalies()
    for kind, sentence in findings.items():
        anomaly = anomalies.anomaly_info[kind]
        anomaly.path.step.append(kind)
        anomaly.severity, anomaly.short_description, anomaly.description = anomaly.WARNING, kind, sentence
    return anomalies


def write(anomalies: Mapping[str, Any], folder: Path) -> None:
    for split, own in anomalies.items():
        (file := folder / Validated.ANOMALIES.format(split)).parent.mkdir(exist_ok=True)
        file.write_bytes(own.SerializeToString())
