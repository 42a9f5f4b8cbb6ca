"""Makes the reading plan: which source reads a tree, what it finds, and what becomes of the other files."""

from pathlib import Path

from tfmill.base import InputError, some, text
from tfmill.data.formats import SOURCES, accounting, grouping
from tfmill.data.formats.base import SOUND, Data, Scan, Source, Tree
from tfmill.data.formats.evidence import Handover
from tfmill.io import archives
from tfmill.store.plan import Plan

_OF_THE_LABELS = ("label", "label_from")  # without which something else would be learned
_PARTICULAR = ("input", "label", "label_from", "encoding", "shape", "dtype", "noise", "downscale")  # to some layouts


def plan(tree: Tree, data: Data, scratch: Path, is_span: bool = False) -> tuple[Plan, Scan]:
    name, source = _source(tree, data)
    try:
        scan = source.scan(tree, data, scratch)
    except Handover as other:
        scan = SOURCES.get(name := other.source).scan(tree, data, scratch)
    if data.task not in (None, scan.task):
        raise InputError(
            f"data.task is {data.task}, and {tree.shown} holds data for {scan.task} ({name}). "
            "docs/data.md shows how each task's data is laid out."
        )
    if scan.heeded is not None:
        idle = [key for key in _PARTICULAR if getattr(data, key) and key not in scan.heeded]
        if (unmet := [key for key in idle if key in _OF_THE_LABELS]) and not (data.format or is_span):
            problem = f"data.{unmet[0]} does not apply to this data ({name}), whose labels are {scan.labels_from}."
            raise InputError(f"{problem} Remove the key, or point at the data that it is meant for.")
        scan.notes += [f"data.{key} does not apply to this data ({name}), and was not used." for key in idle]
    if data.seconds and (scan.input != SOUND or scan.task == "transcription"):
        scan.notes.append(f"data.seconds does not apply to this data ({name}), and was not used.")
    if doubted := tree.roles.doubted:
        scan.notes.append(f"Not taken for a split: {text.clean(some(doubted))}. Call a split val or test.")
    grouped_by = grouping.assign(scan, tree, data, is_span)
    hashed = f"{data.eval_share:.0%} are held out, by a hash of {'the group' if grouped_by else 'the content'}"
    found = Plan(
        task=scan.task,
        source=name,
        labels_from=text.clean(scan.labels_from),
        splits_from=text.clean(scan.splits_from) if any(item.split for item in scan.items[:1]) else hashed,
        grouped_by=grouped_by,
        left_out=accounting.left_out(tree, scan, name),
    )
    return found, scan


def _source(tree: Tree, data: Data) -> tuple[str, Source]:
    if not tree.names:
        hidden = f" These are hidden by a dot: {some(tree.hidden)}." if tree.hidden else ""
        raise InputError(f"{tree.shown} holds no data files.{hidden}")
    chosen = data.format or ("clean" if data.noise or data.downscale else None)
    tried = {name: SOURCES.get(name) for name in ([chosen] if chosen else SOURCES.references())}
    for name, source in tried.items():
        if source.claims(tree, data):
            return name, source
    packed = [name for name in tree.names if name.lower().endswith(archives.SUFFIXES)]
    advice = f"Point at the archive itself, {packed[0]}, or arrange" if packed else "Arrange"
    problem = f"Unknown layout in {tree.shown}, which holds {some(tree.names)}."
    if tree.focus:
        problem = f"{tree.shown} has no row that names an image or an audio file in its folder, with a label."
    raise InputError(f"{problem} {advice} the data as:", *(f"  - {source.LOOKS_LIKE}" for source in tried.values()))
