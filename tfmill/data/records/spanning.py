"""Converts each span once, and joins those in the window into one data set."""

import dataclasses
from collections import Counter
from pathlib import Path

import numpy as np

from tfmill.base import InputError, counted, events
from tfmill.data import task_registry
from tfmill.data.formats import fetch
from tfmill.data.formats.spans import name_of
from tfmill.data.record_spec import AnySpec
from tfmill.data.records import describing, moving
from tfmill.data.records.convert import Conversion, plugged_in
from tfmill.data.records.shards import name as shard_name
from tfmill.io import files
from tfmill.store import code, plan, records, reuse
from tfmill.store.description import Description, Origin, Span
from tfmill.store.results import Converted

Output = reuse.Output[Converted]


def convert_all(conversion: Conversion, folder: Path, fingerprint: str, cache: Path | None = None) -> Description:
    """Whether or not the data comes in spans. `cache` keeps the converted spans between runs."""
    if not (found := fetch.spans_of(conversion.data)):
        return conversion.run(folder, fingerprint)
    try:
        description = _join(conversion, found.taken, cache or folder / ".spans", folder)
    finally:
        files.remove(folder / ".spans")
    conversion.check_unchanged(fingerprint)
    return description


def convert_and_account(conversion: Conversion, folder: Path, fingerprint: str) -> Description:
    """For records that are not reused: their description also names what lies beside the spans."""
    plan.show_beside_spans(beside := fetch.beside_spans(conversion.data))
    return convert_all(conversion, folder, fingerprint).beside(beside)


def _join(conversion: Conversion, spans: list[Path], cache: Path, folder: Path) -> Description:
    known, earlier = conversion.remembered, list(reuse.finished(cache, Converted))
    outputs, tables, shards = list[Output](), [], list[str]()
    for span in spans:
        output = _converted(conversion, span, known, earlier, cache)
        own = task_registry.restore_spec(output.result)
        if not (joined := known and known.joined(own)) and outputs:
            raise InputError(f"{name_of(span)} holds {output.result.description}, unlike the spans before it.")
        known = joined or own
        outputs.append(output)
        if not output.cached:
            events.listener().say(f"Span      {name_of(span)} is new, and was converted.")
        index = records.read_table(output.folder / Description.INDEX)
        tables.append(moving.replaced(index, shard=index["shard"].to_numpy() + len(shards)))
        for name in output.result.shards:
            shards.append(shard_name(conversion.split_prefix, name.partition("/")[0], len(shards)))
            files.link(output.folder / name, folder / shards[-1])
    assert known is not None
    each = [output.result for output in outputs]
    origin = Origin(
        task=each[-1].task,
        source=f"{counted(len(each), 'spans')} of {Counter(one.source for one in each).most_common(1)[0][0]}",
        labels_from=each[-1].labels_from,
        splits_from=each[-1].splits_from,
        grouped_by=next((one.grouped_by for one in reversed(each) if one.grouped_by), ""),
        left_out=[entry for one in each for entry in one.left_out],
        own_splits=all(one.own_splits for one in each),
        skipped=[entry for one in each for entry in one.skipped],
        shards=shards,
        source_notes=list(dict.fromkeys(note for one in each for note in one.source_notes)),
        relabelled=sorted({name for one in each for name in one.relabelled}),
    )
    sizes = [table.num_rows for table in tables]
    free = np.repeat([not one.own_splits for one in each], sizes)
    gated = np.repeat(["test" not in one.examples for one in each], sizes)
    index, origin = conversion.settle(folder, records.joined(tables), known, origin, free, gated)
    if all(output.cached for output in outputs):  # a new span shows its own
        origin.show()
    taken = [Span(name=name_of(s), folder=str(o.folder), cached=o.cached) for s, o in zip(spans, outputs, strict=True)]
    return describing.write(folder, index, known, origin, taken)


def _converted(conversion: Conversion, span: Path, known: AnySpec | None, earlier: list[Output], cache: Path) -> Output:
    data = dataclasses.replace(conversion.data, path=str(span), spans=False, window=None, exclude=())
    fingerprint = fetch.fingerprint(data)
    inputs = reuse.key(code.digest([__name__, *plugged_in()]), span.name, fingerprint, data.shaping())
    same = (one for one in earlier if one.result.inputs == inputs)
    fitting = (one.folder for one in same if not known or known.joined(task_registry.restore_spec(one.result)))
    alone = dataclasses.replace(conversion, data=data, serving=known, split_prefix="", span=name_of(span))
    home = next(fitting, cache / reuse.key(inputs, repr(known)))
    return reuse.obtain(home, Converted, lambda to: Converted(**alone.run(to, fingerprint).to_dict(), inputs=inputs))
