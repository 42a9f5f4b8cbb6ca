"""Converts each span once, and joins those in the window into one data set."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfmill.core import tasks
from tfmill.core.base import events, files
from tfmill.core.base.errors import InputError
from tfmill.core.conversion import convert, describing
from tfmill.core.formats import records
from tfmill.core.sources import fetch, spans
from tfmill.core.store import reuse


def run(conversion: convert.Conversion, found: spans.Spans, cache: Path, folder: Path) -> dict[str, Any]:
    """`cache` keeps the converted spans between runs."""
    known = {key: conversion.serving[key] for key in ("task", "layout")} if conversion.serving else None
    earlier, outputs = list(reuse.finished(cache)), list[reuse.Output]()
    for span in found.taken:
        output = _converted(conversion, span, known, earlier, cache)
        own = {key: output.info[key] for key in ("task", "layout")}
        if outputs and not _joined(known, own):
            raise InputError(f"{span.name} holds {output.info['description']}, unlike the spans before it.")
        known = _joined(known, own) or own
        outputs.append(output)
        if not output.cached:
            events.listener().say(f"Span      {span.name} is new, and was converted.")
    assert known is not None
    tables, shards = [], list[str]()
    for output in outputs:
        index = records.read_table(output.folder / records.INDEX)
        tables.append(
            index.set_column(index.schema.get_field_index("shard"), "shard", pc.add(index["shard"], len(shards)))
        )
        for name in output.info["shards"]:
            shards.append(f"{conversion.split_prefix}{name.partition('/')[0]}/part-{len(shards):05d}.tfrecord")
            files.link(output.folder / name, folder / shards[-1])
    about = {
        "task": known["task"],
        "source": f"{len(outputs)} spans of {Counter(o.info['source'] for o in outputs).most_common(1)[0][0]}",
        "own_splits": all(output.info["own_splits"] for output in outputs),
        "skipped": [entry for output in outputs for entry in output.info["skipped"]],
        "shards": shards,
        "notes": [note for output in outputs for note in output.info["source_notes"]],
        "spans": [
            {"name": s.name, "folder": str(o.folder), "cached": o.cached}
            for s, o in zip(found.taken, outputs, strict=True)
        ],
    }
    return describing.write(folder, pa.concat_tables(tables), tasks.restore(known)[1], about)


def _converted(
    conversion: convert.Conversion,
    span: Path,
    known: Mapping[str, Any] | None,
    earlier: list[reuse.Output],
    cache: Path,
) -> reuse.Output:
    data = dataclasses.replace(conversion.data, path=str(span), spans=False, window=None, exclude=())
    fingerprint = fetch.fingerprint(data)
    inputs = reuse.key(span.name, fingerprint, data.shaping())
    fitting = (
        one.folder for one in earlier if one.info["inputs"] == inputs and (not known or _joined(known, one.info))
    )
    one = dataclasses.replace(conversion, data=data, serving=known, split_prefix="", span=span.name)
    return reuse.obtain(
        next(fitting, cache / reuse.key(inputs, known)),
        lambda folder: one.run(folder, fingerprint) | {"inputs": inputs},
    )


def _joined(first: Mapping[str, Any] | None, second: Mapping[str, Any]) -> dict[str, Any] | None:
    """The layout under which the records of both are right, if there is one."""
    if not first or first["task"] != second["task"]:
        return None
    layout = tasks.restore(first)[1].joined(tasks.restore(second)[1])
    return {"task": first["task"], "layout": layout.stored()} if layout else None
