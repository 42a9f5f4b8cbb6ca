"""FiftyOne's own exports of images.

`FiftyOneDataset` has whole samples in `samples.json`, or a file for each in `samples/`, beside `metadata.json`.
`FiftyOneImageClassificationDataset` and `FiftyOneImageDetectionDataset` have one field in `labels.json`, by each
image's path in `data/` without its suffix.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tfmill.base import InputError, Unreadable, short_list, text
from tfmill.data.formats import orientation, splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.exports import export, fiftyone_labels, locations
from tfmill.data.formats.exports.export import Export, Field, Labels, Record
from tfmill.data.formats.exports.source import NOT_LABELLED, ExportSource
from tfmill.data.formats.file_names import base_name, folder_of, without_suffix
from tfmill.data.formats.tables.sheet import as_cell
from tfmill.modalities.image import mask_codec

Object = Mapping[str, Any]

_TOOL = "FiftyOne"
_LABELS_MARK = re.compile(r'\{\s*"classes"\s*:\s*(null|\[[^\]]*\])\s*,\s*"labels"\s*:\s*\{')
_REORDERED_MARK = re.compile(r'\{\s*"labels"\s*:\s*\{')  # the classes then come last
_SAMPLE_MARKS = (re.compile(r'"filepath"\s*:'), re.compile(r'"(_media_type|_cls|_rand)"\s*:'))
_SAMPLE_KEYS = frozenset(["filepath", "tags", "metadata", "created_at", "last_modified_at"])
_LABELS = "labels"  # the only field of labels.json
_GROUND_TRUTH = "ground_truth"  # FiftyOne's own name for the labels
_PREDICTIONS = re.compile(r"(^|_)pred(s|icted|ictions?)?(_|$)", re.IGNORECASE)
_SPLIT_FIELD = "split"
_NULL = "its label is null"


class FiftyOne(ExportSource):
    """The source for data.format=fiftyone."""

    LOOKS_LIKE: ClassVar = "an export of FiftyOne: data/ with labels.json or samples.json"

    def find(self, tree: Tree, data: Data) -> list[str]:
        labels = documents.find(tree, ("labels.json",), lambda start: bool(_REORDERED_MARK.match(start)))
        labels = [name for name in labels if documents.read_json(tree, name, data).keys() == {"classes", "labels"}]
        return sorted([*labels, *documents.find(tree, (".json",), _has_marks)])

    def parse(self, tree: Tree, names: Sequence[str], data: Data) -> Export:
        parsed = Export(splits_from="the samples' tags")
        for name in names:
            content = documents.read_json(tree, name, data)
            with documents.parsing(name, _TOOL):
                if "classes" in content and "filepath" not in content:
                    _add_labels(parsed, tree, name, content, data)
                else:
                    _add_samples(parsed, tree, name, content, data)
        return parsed


def _has_marks(start: str) -> bool:
    is_samples = start.startswith("{") and all(mark.search(start) for mark in _SAMPLE_MARKS)
    return bool(_LABELS_MARK.match(start)) or (is_samples and '"sample_fields"' not in start)


def _load_beside(parsed: Export, tree: Tree, document: str, base: str, data: Data) -> Object:
    """Returns the content of a JSON file beside the document, which is empty if there is none."""
    name = _beside(document, base)
    if name not in _names(tree):
        return {}
    parsed.used.add(name)
    return dict(tree.once((__name__, name, data.encoding), lambda: documents.read_json(tree, name, data)))


def _beside(document: str, path: str) -> str:
    return f"{folder_of(document)}/{path}".removeprefix("/")


def _names(tree: Tree) -> frozenset[str]:
    return tree.once(__name__, lambda: frozenset(tree.names))


def _add_labels(parsed: Export, tree: Tree, name: str, content: Object, data: Data) -> None:
    classes = [as_cell(label) for label in content["classes"] or []]
    parsed.classes[_LABELS] = list(dict.fromkeys([*parsed.classes.get(_LABELS, []), *classes]))
    manifest = _load_beside(parsed, tree, name, "data.json", data)  # of an export without copies of the images
    paths = _paths_by_key(tree, name)
    for key, target in content["labels"].items():
        place = f"entry {key}"
        found = paths.get(text.normalize_name(key).replace("\\", "/")) or [manifest.get(key, key)]
        if len(found) > 1:
            raise InputError(f"{name} names {key}, which could be any of {short_list(found)}. Keep one of them.")
        if target is None:
            parsed.records.append(Record(name, place, found[0], {}, unlabelled=_NULL))
            continue
        with documents.parsing(f"{name} {place}", _TOOL):
            labels = _labels(target, classes)
        if labels.boxes or _LABELS not in parsed.fields or parsed.fields[_LABELS].types == export.TAGS:
            parsed.fields[_LABELS] = Field(export.BOXES if labels.boxes else _types(target))
        parsed.records.append(Record(name, place, found[0], {_LABELS: labels}))


def _types(target: Any) -> tuple[Annotation, ...]:
    return export.TAGS if isinstance(target, list) else export.CHOICES


def _paths_by_key(tree: Tree, document: str) -> dict[str, list[str]]:
    """Returns the images' paths from the document's folder, by their keys. The folder data may have been renamed."""
    prefix = _beside(document, "")
    paths = [name.removeprefix(prefix) for name in tree.images if name.startswith(prefix)]
    by_key = defaultdict(list)
    for path in [path for path in paths if path.startswith("data/")] or paths:
        key = _beside(path, without_suffix(base_name(path)))
        by_key[text.normalize_name(key.split("/", 1)[-1])].append(path)
    return by_key


def _labels(target: Any, classes: Sequence[str]) -> Labels:
    """A target is a class, its index, an object that has one as its label, or a list of those."""
    labels = Labels()
    for element in target if isinstance(target, list) else [target]:
        label = element["label"] if isinstance(element, dict) else element
        is_number = isinstance(label, int | float) or (as_cell(label).isdecimal() and label not in classes)
        if classes and is_number:
            if not (float(label).is_integer() and 0 <= int(label) < len(classes)):
                raise ValueError(f"the label is {label}, and there are {len(classes)} classes")
            label = classes[int(label)]
        if isinstance(element, dict) and "bounding_box" in element:
            labels.boxes.append(fiftyone_labels.box(as_cell(label), element))
        elif as_cell(label):
            labels.values.append(as_cell(label))
    return labels


def _add_samples(parsed: Export, tree: Tree, name: str, content: Object, data: Data) -> None:
    is_one_sample = "filepath" in content
    document = folder_of(name) if is_one_sample else name  # paths are relative to the folder above samples/
    metadata = _load_beside(parsed, tree, document, "metadata.json", data)
    for number, sample in enumerate([content] if is_one_sample else content["samples"], 1):
        place = base_name(name) if is_one_sample else f"sample {number}"
        with documents.parsing(f"{document} {place}", _TOOL):
            parsed.records.append(_record(parsed, tree, document, place, sample, metadata))


def _record(parsed: Export, tree: Tree, document: str, place: str, sample: Object, metadata: Object) -> Record:
    answers = {}
    columns = []
    for name, value in sample.items():
        if name in _SAMPLE_KEYS or name.startswith("_") or value is None:
            continue
        if isinstance(value, dict) and "_cls" in value:
            _declare(parsed, name, value, metadata)
            context = fiftyone_labels.Context(
                image_size=functools.partial(_image_size, tree, document, sample),
                mask_file=functools.partial(_file_name, tree, document),
                mask_names=parsed.mask_names[name],
                tree=tree,
            )
            answers[name] = fiftyone_labels.read(value, context)
        elif isinstance(value, str | int | float) and as_cell(value):
            types = export.NUMBERS if isinstance(value, float) else export.CHOICES
            is_typed = isinstance(value, str | float | bool)
            parsed.fields.setdefault(name, Field(types, rank=-1, is_typed=is_typed))
            answers[name] = Labels([as_cell(value)])
            columns.append((name, as_cell(value)))
    role = _role(sample, f"{document} {place}")
    unlabelled = "" if answers else NOT_LABELLED
    return Record(document, place, sample["filepath"], answers, role, tuple(columns), unlabelled=unlabelled)


def _declare(parsed: Export, name: str, label: Object, metadata: Object) -> None:
    """Adds a field, with the classes that the data set states for it. The legacy format has those in `info`."""
    types = fiftyone_labels.types_of(label)
    if name in parsed.fields and types != export.OUTLINES:
        return
    rank = -1 if _PREDICTIONS.search(name) else int(name == _GROUND_TRUTH)
    parsed.fields[name] = Field(types, rank, aliases=(f"{name}.label", f"{name}.value"))
    stated = {**(metadata.get("info") or {}), **metadata}
    classes = stated.get("classes") or {}
    classes = classes.get(name) if isinstance(classes, dict) else classes
    parsed.classes[name] = list(map(as_cell, classes or stated.get("default_classes") or []))
    targets = (stated.get("mask_targets") or {}).get(name) or stated.get("default_mask_targets") or {}
    names = {_code(key): as_cell(target) for key, target in targets.items()}
    parsed.mask_names[name] = {0: "background"} | names if names else {}
    if types == export.MASKS:
        parsed.classes[name] = list(names.values())


def _code(key: str) -> int:
    """A mask target is a grey level, or a colour such as #ff6d04."""
    return mask_codec.code_of(*bytes.fromhex(key[1:])) if key.startswith("#") else int(key)


def _role(sample: Object, where: str) -> str:
    words = [*(sample.get("tags") or []), as_cell(sample.get(_SPLIT_FIELD))]
    roles = {splits.role(word) for word in words if splits.is_split_word(word)}
    if len(roles) > 1:
        raise InputError(f"{where} is tagged for several splits: {' and '.join(sorted(roles))}. Remove one tag.")
    return roles.pop() if roles else ""


def _file_name(tree: Tree, document: str, path: str) -> str:
    name = locations.exact_name(tree, locations.Reference(document, path))
    if name not in _names(tree):
        raise Unreadable(f"{path} is not here")
    return name


def _image_size(tree: Tree, document: str, sample: Object) -> tuple[int, int]:
    stated = sample.get("metadata") or {}
    if stated.get("width") and stated.get("height"):
        return int(stated["width"]), int(stated["height"])
    return orientation.upright_size(tree.file(_file_name(tree, document, sample["filepath"])))
