"""Converts each span once, and joins those in the window into one data set."""

import dataclasses
from collections import Counter
from pathlib import Path

import numpy as np

from tfmill.base import InputError, counted, events
from tfmill.data import task_registry
from tfmill.data.formats import fetch, holdout
from tfmill.data.formats.spans import name_of
from tfmill.data.quality.duplicates.source_thumbnails import SourceThumbnails
from tfmill.data.record_spec import AnySpec
from tfmill.data.records import description_writer, incremental, shards
from tfmill.data.records.convert import Conversion, registered_code
from tfmill.io import files
from tfmill.store import code, plan, records, reuse
from tfmill.store.description import Description, Origin, Span
from tfmill.store.results import Converted

_SpanOutput = reuse.Output[Converted]


def convert_all(conversion: Conversion, folder: Path, fingerprint: str, cache: Path | None = None) -> Description:
    """Converts a data set, whether or not it comes in spans.

    Args:
        conversion: What to convert, and how.
        folder: Where the records go.
        fingerprint: The data's, which it must still have at the end.
        cache: A folder that keeps the converted spans between runs.
    """
    spans = fetch.spans_of(conversion.data)
    if not spans:
        return conversion.run(folder, fingerprint)
    temporary_cache = folder / ".spans"
    try:
        outputs, spec = _convert_spans(conversion, spans.taken, cache or temporary_cache)
        description = _join(conversion, spans.taken, outputs, spec, folder)
    finally:
        files.remove(temporary_cache)
    conversion.check_unchanged(fingerprint)
    return description


def convert_uncached(conversion: Conversion, folder: Path, fingerprint: str) -> Description:
    """Like `convert_all`, for records that are never reused. The result also names the files outside the spans."""
    outside_spans = fetch.beside_spans(conversion.data)
    plan.show_beside_spans(outside_spans)
    return convert_all(conversion, folder, fingerprint).with_left_out(outside_spans)


def _convert_spans(conversion: Conversion, spans: list[Path], cache: Path) -> tuple[list[_SpanOutput], AnySpec]:
    """Each span's records, and the spec under which all of them are right."""
    spec = conversion.remembered
    cached = list(reuse.finished(cache, Converted))
    outputs: list[_SpanOutput] = []
    for span in spans:
        output = _convert_span(conversion, span, spec, cached, cache)
        span_spec = task_registry.restore_spec(output.result)
        joined_spec = spec.joined(span_spec) if spec else None
        if outputs and not joined_spec:
            raise InputError(f"{name_of(span)} holds {output.result.description}, unlike the spans before it.")
        spec = joined_spec or span_spec
        outputs.append(output)
        if not output.cached:
            events.listener().say(f"Span      {name_of(span)} is new, and was converted.")
    assert spec is not None
    return outputs, spec


def _convert_span(
    conversion: Conversion, span: Path, spec: AnySpec | None, cached: list[_SpanOutput], cache: Path
) -> _SpanOutput:
    """Converts one span so that it continues `spec`, unless one of the `cached` outputs does that already."""
    data = dataclasses.replace(conversion.data, path=str(span), spans=False, window=None, exclude=())
    fingerprint = fetch.fingerprint(data)
    inputs = reuse.key(code.digest([__name__, *registered_code()]), span.name, fingerprint, data.record_settings())

    def is_reusable(result: Converted) -> bool:
        return result.inputs == inputs and (not spec or spec.joined(task_registry.restore_spec(result)) is not None)

    def build(folder: Path) -> Converted:
        of_span = dataclasses.replace(conversion, data=data, serving=spec, split_prefix="", span=name_of(span))
        return Converted(**of_span.run(folder, fingerprint).to_dict(), inputs=inputs)

    reusable_folders = (output.folder for output in cached if is_reusable(output.result))
    span_folder = next(reusable_folders, cache / reuse.key(inputs, repr(spec)))
    return reuse.obtain(span_folder, Converted, build)


def _join(
    conversion: Conversion, spans: list[Path], outputs: list[_SpanOutput], spec: AnySpec, folder: Path
) -> Description:
    results = [output.result for output in outputs]
    of_spans = [records.Records.open(output.folder).everything for output in outputs]
    joined = incremental.concatenate(of_spans)
    row_counts = list(map(len, of_spans))
    free = np.repeat([not result.own_splits for result in results], row_counts)
    gated = np.repeat(["test" not in result.examples for result in results], row_counts)
    origin = _joined_origin(results)
    if holdout.split_by(conversion.data):
        columns = {title: joined.column(records.COLUMN + title).tolist() for title in joined.titles()}
        holdout.check_joined(conversion.data, joined.column("source").tolist(), columns)
    thumbnails = SourceThumbnails([output.folder / Description.THUMBNAILS for output in outputs])
    thumbnails.write(joined.column("digest"), folder / Description.THUMBNAILS)
    parts = _parts_of_shards(results)[joined.column("shard")]
    index, origin = conversion.assign_splits(folder, joined, parts, spec, origin, free, gated)
    if all(output.cached for output in outputs):  # a new span shows its own
        origin.show()
    joined_spans = [
        Span(name=name_of(span), folder=str(output.folder), cached=output.cached)
        for span, output in zip(spans, outputs, strict=True)
    ]
    return description_writer.write(folder, index, spec, origin, joined_spans)


def _parts_of_shards(spans: list[Converted]) -> np.ndarray:
    """The part of each of the spans' shards, numbered on from one span to the next."""
    parts: list[int] = []
    for span in spans:
        first = max(parts, default=-1) + 1
        parts += [first + shards.part_of(name) for name in span.shards]
    return np.array(parts)


def _joined_origin(spans: list[Converted]) -> Origin:
    newest = spans[-1]
    usual_source, _ = Counter(span.source for span in spans).most_common(1)[0]
    return Origin(
        task=newest.task,
        source=f"{counted(len(spans), 'spans')} of {usual_source}",
        labels_from=newest.labels_from,
        splits_from=newest.splits_from,
        grouped_by=next((span.grouped_by for span in reversed(spans) if span.grouped_by), ""),
        left_out=[entry for span in spans for entry in span.left_out],
        own_splits=all(span.own_splits for span in spans),
        skipped=[entry for span in spans for entry in span.skipped],
        shards=[],
        source_notes=list(dict.fromkeys(note for span in spans for note in span.source_notes)),
        relabelled=sorted({name for span in spans for name in span.relabelled}),
    )
