"""Makes the reading plan: which source reads a tree, what it finds, and what becomes of the other files."""

from pathlib import Path

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import SOURCES, annotations, box_labels, defect_labels, grouping, unread_splits, unused_files
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import SOUND, Data, Scan, Source, Tree
from tfmill.data.task_registry import TASKS
from tfmill.io import archives
from tfmill.store.plan import Plan

_FORMAT_SPECIFIC_KEYS = (
    *("input", "label", "label_from", "encoding", "minus_one", "mask_values", "mask_orientation"),
    *("box_format", "shape", "dtype", "noise", "downscale"),
)
# Class folders may hold audio. A table may list boxes, and COCO can be read as a table of labels.
_COVERS = {"folders": ["folders", "sounds"], "csv": ["boxes", "csv", "coco"]}
_LABEL_KEYS = ("label", "label_from")  # if one of these is ignored, the model learns something else


def plan(tree: Tree, data: Data, scratch: Path, is_span: bool = False) -> tuple[Plan, Scan]:
    """Detects the data's format and lists its examples.

    Args:
        tree: The data set's files.
        data: The recipe's `data` section.
        scratch: A folder for unpacked copies, which must last until the items have been read.
        is_span: Whether the tree is one span of a larger data set.

    Returns:
        The plan that is shown to the user, and the scan with the examples.

    Raises:
        InputError: If no source recognizes the layout, the data is ambiguous, or it contradicts the recipe.
    """
    format_name, source = _choose_source(tree, data)
    scan = source.scan(tree, data, scratch)
    if scan.annotation in TASKS.references():
        scan.annotation = annotations.learned_by(scan.annotation)
    if scan.annotation == Annotation.BOXES:
        box_labels.convert_if_wanted(scan, data)
    elif scan.annotation == Annotation.CLASS:
        defect_labels.convert_if_fitting(scan, data)
    task = annotations.task_for(scan.annotation, data, f"{tree.shown} ({format_name})")
    _check_unused_keys(scan, data, format_name, is_span)
    if tree.roles.rejected:
        scan.notes.append(
            f"Not taken for a split: {text.normalize_name(short_list(tree.roles.rejected))}. Call a split val or test."
        )
    grouped_by = grouping.assign(scan, tree, data, is_span)
    unread_splits.refuse(scan, data)
    reading_plan = Plan(
        task=task,
        source=format_name,
        labels_from=text.normalize_name(scan.labels_from),
        splits_from=_describe_splits(scan, data, grouped_by),
        grouped_by=grouped_by,
        left_out=unused_files.left_out(tree, scan, format_name),
    )
    return reading_plan, scan


def _choose_source(tree: Tree, data: Data) -> tuple[str, Source]:
    if not tree.names:
        hidden = f" These are hidden by a dot: {short_list(tree.hidden)}." if tree.hidden else ""
        raise InputError(f"{tree.shown} holds no data files.{hidden}")
    if data.format:
        format_names = _COVERS.get(data.format, [data.format])
    elif data.noise or data.downscale:
        format_names = ["clean"]
    else:
        format_names = list(SOURCES.references())
    sources = {name: SOURCES.get(name) for name in format_names}
    for name, source in sources.items():
        if source.claims(tree, data):
            return name, source
    raise _unknown_layout_error(tree, list(sources.values()))


def _unknown_layout_error(tree: Tree, sources: list[Source]) -> InputError:
    if tree.focus:
        problem = f"{tree.shown} has no row that names an image or an audio file in its folder, with a label."
    else:
        problem = f"Unknown layout in {tree.shown}, which holds {short_list(tree.names)}."
    archive_names = [name for name in tree.names if name.lower().endswith(archives.SUFFIXES)]
    advice = f"Point at the archive itself, {archive_names[0]}, or arrange" if archive_names else "Arrange"
    layouts = [f"  - {source.LOOKS_LIKE}" for source in sources]
    return InputError(f"{problem} {advice} the data as:", *layouts)


def _check_unused_keys(scan: Scan, data: Data, format_name: str, is_span: bool) -> None:
    """Warns of each key that is set and had no effect. One that chooses the labels is an error."""
    unused = []
    if scan.heeded is not None:
        unused = [key for key in _FORMAT_SPECIFIC_KEYS if getattr(data, key) and key not in scan.heeded]
    if data.seconds and (scan.input != SOUND or scan.annotation == Annotation.TEXT):
        unused.append("seconds")
    for key in unused:
        problem = f"data.{key} does not apply to this data ({format_name})"
        if key in _LABEL_KEYS and not (data.format or is_span):
            advice = "Remove the key, or point at the data that it is meant for."
            raise InputError(f"{problem}, whose labels are {scan.labels_from}. {advice}")
        scan.notes.append(f"{problem}, and was not used.")


def _describe_splits(scan: Scan, data: Data, grouped_by: str) -> str:
    if scan.items and scan.items[0].split:
        return text.normalize_name(scan.splits_from)
    hashed = "the group" if grouped_by else "the content"
    return f"about {data.eval_share:.0%} are held out, by a hash of {hashed}"
