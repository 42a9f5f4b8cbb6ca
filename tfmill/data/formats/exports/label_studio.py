"""Label Studio's exports of images and audio: JSON, JSON-MIN, CSV and TSV.

JSON has a *task* for each file, with its `data` and its `annotations`. The other three are flat: they have a row for
each annotation, with a column for each key of the data and for each *control*, which is one question in the editor.
"""

import contextlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from tfmill.base import InputError, short_list
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import splits
from tfmill.data.formats.base import Columns, Data, Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.exports import export, label_studio_results, locations
from tfmill.data.formats.exports.export import Export, Field, Labels, Record
from tfmill.data.formats.exports.source import NOT_LABELLED, ExportSource
from tfmill.data.formats.file_names import folder_of
from tfmill.data.formats.tables.finder import has_data_suffix
from tfmill.data.formats.tables.sheet import as_cell, title_key
from tfmill.modalities.audio import audio_codec

Object = Mapping[str, Any]

_TOOL = "Label Studio"
_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_TASKS_MARK = re.compile(r'"(annotations|completions|predictions)"\s*:\s*\[\s*(\]|\{)')
_TASK_KEY_MARK = re.compile(r'"(completed_by|from_name|file_upload|inner_id)"\s*:|"result"\s*:\s*\[')
_STORED_MARKS = ('"task"', '"from_name"', '"was_cancelled"')  # of one annotation, as a target storage has it
_FLAT_MARKS = (re.compile(r'"annotation_id"\s*:'), re.compile(r'"(annotator|lead_time)"\s*:'))
_REGION_MARK = re.compile(
    r'"(polygon|rectangle|ellipse)labels"\s*:|"rle"\s*,\s*"rle"\s*:'
)  # regions can fill the start
_HEADER_MARK = re.compile(r'(?:^|[,;\t])\s*"?annotation_id"?\s*(?:[,;\t]|$)')
_BOOKKEEPING = frozenset("id annotation_id annotator created_at updated_at lead_time agreement history".split())
_SPLIT_KEYS = ("split", "set", "subset", "partition")
# The names that Label Studio's templates, and people, give to a text area and to choices.
_TRANSCRIPT_NAMES = ("transcription", "transcript", "text", "sentence")
_CHOICE_NAMES = ("choice", "choices", "label", "labels", "class", "category", "topic", "intent")
_TEMPLATE_FILE_KEYS = {"image", "img"}  # which tell where a URL has no suffix
_MAX_TITLE_LINES = 10
_PROBED_ROWS = 100


class _Entry(NamedTuple):
    """A task, or a row of a flat export."""

    document: str
    place: str
    content: Object
    data_keys: Sequence[str] = ()  # of a row: the columns that are known to be no controls

    @property
    def is_task(self) -> bool:
        return isinstance(self.content.get("data"), dict) and "annotation_id" not in self.content

    @property
    def data(self) -> Object:
        return self.content["data"] if self.is_task else self.content


class LabelStudio(ExportSource):
    """The source for data.format=label_studio."""

    LOOKS_LIKE: ClassVar = "images or audio with an export of Label Studio (JSON, JSON-MIN, CSV or TSV)"
    FIELD_NOUN: ClassVar = "control"

    def find(self, tree: Tree, data: Data) -> list[str]:
        return documents.find(tree, _SUFFIXES, _has_marks)

    def parse(self, tree: Tree, names: Sequence[str], data: Data) -> Export:
        entries = [entry for name in names for entry in _entries(tree, name, data)]
        if not entries:
            return Export()
        parser = _Parser(entries, data, short_list(names))
        for entry in entries:
            with documents.parsing(f"{entry.document} {entry.place}", _TOOL):
                parser.add(entry)
        return parser.finish()


def _has_marks(start: str) -> bool:
    if not start.startswith(("[", "{")):
        return bool(_header_line(start))
    is_tasks = _TASKS_MARK.search(start) and _TASK_KEY_MARK.search(start)
    is_flat = start.startswith("[") and (all(mark.search(start) for mark in _FLAT_MARKS) or _REGION_MARK.search(start))
    return bool(is_tasks or is_flat or all(mark in start for mark in _STORED_MARKS))


def _header_line(start: str) -> str:
    """Returns the header of a flat export, or "". A spreadsheet may have put a title above it."""
    lines = start.lower().splitlines()[:_MAX_TITLE_LINES]
    return next((line for line in lines if _HEADER_MARK.search(line) and re.search("annotator|lead_time", line)), "")


def _entries(tree: Tree, name: str, data: Data) -> Iterator[_Entry]:
    if name.lower().endswith((".csv", ".tsv")):
        yield from _csv_entries(tree, name, data)
        return
    for place, content in documents.json_records(tree, name, data):
        if not isinstance(content, dict):
            raise InputError(f"{name} {place} is not as {_TOOL} writes it: it is no object.")
        if isinstance(content.get("task"), dict):
            # A target storage has a file for each annotation, so one file's annotations lie all over its folder.
            task = {**content["task"], "annotations": [content]}
            yield _Entry(f"{folder_of(name) or '.'}/", f"annotation {content.get('id')}", task)
        else:
            yield _Entry(name, place, content, _keys_of_data(list(content)))


def _keys_of_data(keys: list[str]) -> list[str]:
    """JSON-MIN writes the data's keys, the task's id, the controls and the annotator, unless a script sorted them."""
    is_in_order = "id" in keys and "annotator" in keys and keys.index("id") < keys.index("annotator")
    return keys[: keys.index("id")] if is_in_order else []


def _csv_entries(tree: Tree, name: str, data: Data) -> Iterator[_Entry]:
    rows = documents.csv_rows(tree, name, data, _header_line(documents.start_of(tree, name)))
    header = next((cells for _, cells in rows if "annotation_id" in map(str.lower, cells)), [])
    titles = [title.lower() if title.lower() in _BOOKKEEPING else title for title in header]
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"{name} line {line} has {len(cells)} cells, and the header has {len(header)}.")
        if cells != header:
            pairs = itertools.zip_longest(titles, cells, fillvalue="")
            yield _Entry(name, f"line {line}", {title: _parsed(cell) for title, cell in pairs if title})


def _parsed(cell: str) -> Any:
    """All but a single choice or text is written as JSON. A transcript such as [noise] is not JSON."""
    if cell.startswith(('{"', "[{", '["', "[]")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


class _Parser:
    """Collects the records and the fields of all the entries."""

    def __init__(self, entries: Sequence[_Entry], data: Data, shown: str) -> None:
        self._file_keys = _file_keys(entries)
        self._file_key = _choose_file_key(self._file_keys, entries, data, shown)
        self._export = Export(empty_is_answer=True)
        paths = (str(entry.data.get(self._file_key)) for entry in entries[:_PROBED_ROWS])
        self._export.is_audio = any(audio_codec.has_audio_suffix(locations.spellings(path)[0]) for path in paths)
        self._split_key = _split_key(entries)
        self._export.splits_from = f"the tasks' {self._split_key}"
        self._plain_columns: set[str] = set()  # whose cells are text, which may be a choice, a text area or data
        self._data_keys = {self._split_key}

    def add(self, entry: _Entry) -> None:
        """Adds the records of a task or a row."""
        record = Record(
            document=entry.document,
            place=entry.place,
            written=as_cell(entry.data.get(self._file_key)),
            answers={},
            role=self._role(entry),
            columns=_columns(entry.data, self._file_key, self._split_key),
        )
        if entry.is_task:
            self._add_task(entry.content, record)
        else:
            self._add_row(entry, record)

    def finish(self) -> Export:
        """Returns the export, once every entry has been added."""
        fields = self._export.fields
        for name in sorted(self._plain_columns - fields.keys()):
            fields[name] = self._plain_field(name)
        if all(record.unlabelled for record in self._export.records):
            fields.clear()
        return self._export

    def _add_task(self, task: Object, record: Record) -> None:
        annotations = task.get("annotations") or task.get("completions") or []
        kept = [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]
        if not kept:
            reason = "it has only a prediction, which nobody has accepted" if task.get("predictions") else NOT_LABELLED
            self._export.records.append(
                record._replace(unlabelled="its annotator skipped it" if annotations else reason)
            )
        for annotation in kept:
            answers = {f"data.{title}": Labels([cell]) for title, cell in record.columns}
            self._plain_columns.update(answers)
            self._data_keys.update(answers)
            for result in annotation.get("result") or []:
                is_about_other_file = result.get("to_name") in self._file_keys - {self._file_key}
                if "from_name" in result and "value" in result and not is_about_other_file:  # a relation has neither
                    size = {key: result.get(key) for key in ("original_width", "original_height")}
                    self._add_result(answers, result["from_name"], size | result["value"])
            signed = _signed(record, annotation, annotation.get("completed_by"))
            self._export.records.append(signed._replace(answers=answers))

    def _add_row(self, entry: _Entry, record: Record) -> None:
        row = entry.content
        cells = {title: cell for title, cell in row.items() if title not in _BOOKKEEPING and cell not in ("", None)}
        cells = {title: cell for title, cell in cells.items() if title not in self._file_keys}
        self._data_keys.update(entry.data_keys)
        if "annotation_id" in row and row["annotation_id"] in ("", None):
            self._data_keys.update(cells)
            self._export.records.append(record._replace(unlabelled=NOT_LABELLED))
            return
        for title, cell in cells.items():
            for value in cell if isinstance(cell, list) else [cell]:
                if isinstance(value, dict) and title not in entry.data_keys:
                    self._add_result(record.answers, title, value)
                else:
                    self._plain_columns.add(title)
                    record.answers.setdefault(title, Labels()).values.append(as_cell(value))
        self._export.records.append(_signed(record, row, row.get("annotator")))

    def _add_result(self, answers: dict[str, Labels], control: str, value: Object) -> None:
        field, labels = label_studio_results.read(control, value, self._export.is_audio)
        known = self._export.fields.get(control)
        # One control can label several kinds of region. Any outline among rectangles makes them all regions.
        if known is None or not known.types or field.types == export.OUTLINES:
            self._export.fields[control] = field
        answers[control] = Labels.joined([answers[control], labels]) if control in answers else labels

    def _plain_field(self, name: str) -> Field:
        """A flat export writes one choice and one text alike, so the name and the values must tell them apart."""
        rank = -1 if name in self._data_keys or name.startswith("_data_") else 1
        key = title_key(name.removeprefix("data."))
        if self._export.is_audio and key in _TRANSCRIPT_NAMES:
            return Field(export.TRANSCRIPTS, rank)
        if self._export.is_audio and key not in _CHOICE_NAMES:
            return Field((*export.CHOICES, *export.TRANSCRIPTS[:1]), rank, is_typed=False)
        values = [value for labels in self._export.answers_in(name) for value in labels.values]
        return Field(export.CHOICES, rank, is_typed=key in _CHOICE_NAMES or 2 * len(set(values)) <= len(values))

    def _role(self, entry: _Entry) -> str:
        stated = as_cell(entry.data.get(self._split_key))
        if stated and not splits.role(stated):
            raise InputError(f"{entry.document} {entry.place}: the split is {stated!r}, not train, val or test.")
        return splits.role(stated)


def _file_keys(entries: Sequence[_Entry]) -> set[str]:
    """Returns the keys of the data under which most tasks name an image or a clip."""
    probed = entries[:_PROBED_ROWS]
    counts = Counter(
        key
        for entry in probed
        for key, value in entry.data.items()
        if isinstance(value, str) and has_data_suffix(locations.spellings(value.strip())[0])
    )
    keys = {key for key, count in counts.items() if 2 * count > len(probed)}
    return keys or _TEMPLATE_FILE_KEYS.intersection(probed[0].data)


def _choose_file_key(keys: set[str], entries: Sequence[_Entry], data: Data, shown: str) -> str:
    present = list(entries[0].data)
    if data.input:
        wanted = (title_key(data.input), title_key(data.input.removeprefix("data.")))
        key = next((key for key in (*sorted(keys), *present) if title_key(key) in wanted), None)
        if key is None:
            raise InputError(f"The tasks of {shown} have no {data.input}. They have: {short_list(present, 20)}.")
        return key
    # A key that only repeats another's file name, as a note of where it came from, is no second input.
    sample = {key: as_cell(entries[0].data.get(key)) for key in sorted(keys)}
    inputs = [key for key in sample if not any(_repeats(sample[key], other) for other in sample.values())]
    if not inputs:
        advice = "tfmill reads tasks of one image or clip each. If a key holds their paths, name it in data.input."
        raise InputError(f"The tasks of {shown} name no image or audio file, only {short_list(present)}. {advice}")
    if len(inputs) > 1:
        readings = [Reading(f"the files under {key}", {"data.input": key}) for key in inputs]
        seen = [f"{key}: {sample[key]}" for key in inputs]
        raise Ambiguous(f"The tasks of {shown} name several files each. Which is the input?", readings, seen)
    return inputs[0]


def _repeats(path: str, other: str) -> bool:
    return path != other and other.endswith(path)


def _split_key(entries: Sequence[_Entry]) -> str:
    for entry in entries:
        for key, value in entry.data.items():
            if key.lower() in _SPLIT_KEYS and isinstance(value, str) and splits.role(value):
                return key
    return ""


def _columns(data: Object, *taken: str) -> Columns:
    scalars: Iterable[tuple[str, Any]] = (pair for pair in data.items() if not isinstance(pair[1], list | dict))
    return tuple((key, as_cell(value)) for key, value in scalars if key not in taken and as_cell(value))


def _signed(record: Record, annotation: Object, annotator: Any) -> Record:
    """Adds who made an annotation, and when."""
    if isinstance(annotator, dict):
        annotator = annotator.get("email") or annotator.get("id")
    time = annotation.get("updated_at") or annotation.get("created_at")
    is_ground_truth = annotation.get("ground_truth") is True
    return record._replace(annotator=as_cell(annotator), time=as_cell(time), is_ground_truth=is_ground_truth)
