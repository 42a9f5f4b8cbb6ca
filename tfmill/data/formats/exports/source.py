"""The part of a source that is the same for every labelling tool: from a parsed export to a scan."""

import abc
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, Unreadable, counted, short_list, text
from tfmill.data.formats import boxes, class_order, labelled_audio, mask_legend, numbers, outlines, tag_lists
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import SOUND, Data, Scan, Tree, read_image
from tfmill.data.formats.common import split_lists
from tfmill.data.formats.exports import consensus, fields, locations
from tfmill.data.formats.exports.export import Export, Labels, Record
from tfmill.data.formats.exports.locations import Reference
from tfmill.data.formats.file_names import folder_of
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.entry import Entry
from tfmill.store.plan import LeftOut

NOT_LABELLED = "it has not been labelled"
_TWO_OF_ONE_NAME = "the export has several files of this name, with different labels"


class ExportSource(abc.ABC):
    """A source for one tool's exports.

    Attributes:
        FIELD_NOUN: The tool's word for what data.label chooses.
    """

    LOOKS_LIKE: ClassVar[str]
    FIELD_NOUN: ClassVar[str] = "field"

    @abc.abstractmethod
    def find(self, tree: Tree, data: Data) -> list[str]:
        """Returns the names of the files that bear the tool's marks."""

    @abc.abstractmethod
    def parse(self, tree: Tree, names: Sequence[str], data: Data) -> Export:
        """Reads those files.

        Raises:
            InputError: If one is damaged.
        """

    def claims(self, tree: Tree, data: Data) -> bool:
        if (data.label_from and not data.format) or not self._documents(tree, data):
            return False
        # A column's number or a dotted title that means none of the fields asks for the file as a plain table.
        if data.label and not data.format and ("." in data.label or data.label.isdecimal()):
            return bool(fields.named(self._export(tree, data), data.label))
        return True

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        with search.offering_folders(tree, tree.images or tree.audio_files, data):
            return self._scan(tree, data)

    def _scan(self, tree: Tree, data: Data) -> Scan:
        documents = self._documents(tree, data)
        export = self._export(tree, data)
        shown = text.normalize_name(short_list(documents, 3))
        if not export.fields:
            reasons = Counter(record.unlabelled or NOT_LABELLED for record in export.records)
            reason = f" For {counted(reasons.total(), 'files')}, {reasons.most_common(1)[0][0]}." if reasons else ""
            raise InputError(f"{shown} has no labels.{reason}")
        choice = fields.choose(export, data, shown, self.FIELD_NOUN)
        scan = Scan(choice.annotation, [], read_image, heeded=("input", "label", "encoding"))
        scan.used = {*documents, *export.used}
        scan.labels_from = f"the {self.FIELD_NOUN} {' and '.join(choice.names)} of {shown}"
        if len(export.fields) > 1:
            scan.guessed = {"data.label": ",".join(choice.names)}
        _Assembly(tree, export, choice, scan, shown).complete(data)
        return scan

    def _documents(self, tree: Tree, data: Data) -> list[str]:
        return tree.once((type(self), data.format, data.encoding), lambda: self.find(tree, data))

    def _export(self, tree: Tree, data: Data) -> Export:
        return tree.once((type(self), data), lambda: self.parse(tree, self._documents(tree, data), data))


class _Assembly:
    """Fills a scan with the examples of one field."""

    def __init__(self, tree: Tree, export: Export, choice: fields.Choice, scan: Scan, shown: str) -> None:
        self._tree = tree
        self._export = export
        self._choice = choice
        self._scan = scan
        self._shown = shown
        self._media = tree.audio_files if export.is_audio else tree.images
        self._annotated_roles: set[str] = set()
        self._disputed = 0  # files whose annotators disagree
        self._absent = 0  # files that are neither labelled nor here

    def complete(self, data: Data) -> None:
        scan = self._scan
        if self._export.is_audio:
            scan.reader = labelled_audio.read_audio
            scan.input = scan.input if scan.annotation == Annotation.TEXT else SOUND
        entries = joining.deduplicate(self._without_conflicts(self._entries(data)), "Point at one export.")
        withheld = split_lists.withheld(self._annotated_roles)
        scan.leave_out((entry.name or "" for entry in entries if entry.role in withheld), split_lists.WITHHELD)
        entries = [entry for entry in entries if entry.role not in withheld]
        joining.add_items(entries, self._tree, scan, no_file="no such file", no_label="its label is empty")
        scan.leave_out(self._media, "the export gives it no label")
        self._name_classes(data)
        self._report()

    def _entries(self, data: Data) -> list[tuple[str, Entry]]:
        """Returns an entry for each labelled reference, with its document."""
        by_reference = defaultdict(list)
        for record in self._export.records:
            by_reference[Reference(record.document, record.written)].append(record)
        names = self._locate(by_reference)
        parsed_numbers = self._parse_numbers()
        entries = []
        for reference, records in by_reference.items():
            name = names.get(reference)
            try:
                label = self._label(records, parsed_numbers)
            except consensus.Undecided as reason:
                self._leave_out(name, str(reason))
            except Unreadable as reason:
                self._scan.skipped.append((name or reference.written, f"{reason} ({records[0].where})"))
            else:
                entry = self._entry(records, name, label, data)
                entries.append((reference.document, entry))
                answers = (record.answers.get(field) for record in records for field in self._choice.names)
                if any(labels and not labels.is_blank for labels in answers):
                    self._annotated_roles.add(entry.role)
        return entries

    def _locate(self, references: Iterable[Reference]) -> dict[Reference, str]:
        listed = list(references)
        names = locations.find(self._tree, self._media, listed)
        if not names:
            here = f"here is {self._media[0]}" if self._media else f"{self._tree.shown} has none"
            raise InputError(
                f"{self._shown} labels files that are not here, such as {listed[0].written}; {here}. tfmill does not "
                "download them: put them and the export into one folder, and point at that."
            )
        return names

    def _parse_numbers(self) -> dict[str, str]:
        """For regression, returns each value as a float's text, or "" if it is no number."""
        if self._choice.annotation != Annotation.VALUE:
            return {}
        name = self._choice.names[0]
        cells = [value for labels in self._export.answers_in(name) for value in labels.values]
        where = f"{name} of {self._shown}"
        self._scan.unit = numbers.unit_of(cells, where)
        return dict(zip(cells, numbers.read(cells, where), strict=True))

    def _label(self, records: Sequence[Record], parsed_numbers: dict[str, str]) -> str:
        names = self._choice.names
        answered = [record for record in records if not record.unlabelled]
        if not self._export.empty_is_answer:
            answered = [record for record in answered if any(name in record.answers for name in names)]
        if not answered:
            raise consensus.Undecided(records[0].unlabelled or NOT_LABELLED)
        answers = []
        for record in consensus.voters(answered):
            labels = Labels.joined(record.answers[name] for name in names if name in record.answers)
            if parsed_numbers:
                labels.values = [parsed_numbers[value] for value in labels.values]
                if "" in labels.values:
                    raise Unreadable("its label is no number")
            answers.append(labels)
        label = consensus.label(answers, self._choice.annotation)
        self._disputed += any(_differ(labels, answers[0]) for labels in answers[1:])
        return label

    def _entry(self, records: Sequence[Record], name: str | None, label: str, data: Data) -> Entry:
        record = records[0]
        roles = {record.role for record in records} - {""}
        if len(roles) > 1:
            raise InputError(f"{record.document} has {record.written} in two splits: {' and '.join(sorted(roles))}.")
        role = roles.pop() if roles else self._tree.roles.of(record.document)
        if name and not role:
            role = self._tree.roles.of(folder_of(name), ignore=label)
        columns = tuple(column for column in record.columns if column[0] not in self._choice.names)
        group = dict(columns).get((data.group_by or "").removeprefix("data."), "")
        return Entry(record.where, record.written, name, role, label, group, columns=columns)

    def _without_conflicts(self, entries: list[tuple[str, Entry]]) -> list[Entry]:
        """Two uploads of one name match one file here. If their labels differ, nobody knows which is its own."""
        labels = defaultdict(set)
        for document, entry in entries:
            labels[document, entry.name].add(entry.value)
        conflicts = {name for (_, name), values in labels.items() if name and len(values) > 1}
        self._scan.leave_out(conflicts, _TWO_OF_ONE_NAME)
        return [entry for _, entry in entries if entry.name not in conflicts]

    def _leave_out(self, name: str | None, reason: str) -> None:
        if name:
            self._scan.unused.setdefault(name, reason)
        else:
            self._absent += 1

    def _name_classes(self, data: Data) -> None:
        scan = self._scan
        name = self._choice.names[0]
        stated = self._export.classes.get(name, [])
        if scan.annotation == Annotation.MASK and any(labels.mask_file for labels in self._export.answers_in(name)):
            scan.items = [item._replace(label="", target=self._tree.file(item.label)) for item in scan.items]
            mask_legend.for_mask_files(scan, read_image, self._export.mask_names.get(name, {}), data)
        elif scan.annotation == Annotation.MASK:
            outlines.as_segmentation(scan, stated)
        elif stated and scan.annotation == Annotation.BOXES:
            used = {box.label for item in scan.items for box in boxes.unpacked(item.label)}
            scan.classes = class_order.of(used, stated)
        elif stated and scan.annotation == Annotation.TAGS:
            scan.classes = class_order.of(
                {tag for item in scan.items for tag in tag_lists.unpacked(item.label)}, stated
            )
        elif stated and scan.annotation == Annotation.CLASS:
            scan.classes = class_order.of({item.label for item in scan.items}, stated)

    def _report(self) -> None:
        scan = self._scan
        has_own_splits = any(record.role for record in self._export.records)
        scan.splits_from = self._export.splits_from if has_own_splits else "the names of the files and folders"
        if self._absent:
            part = f"{counted(self._absent, 'files are')} listed without a label, and not here"
            scan.parts_left_out.append(LeftOut(path=self._shown, files=0, reason=part))
        if self._disputed:
            rule = consensus.RULES[self._choice.annotation]
            scan.notes.append(f"The annotators of {counted(self._disputed, 'files')} disagree, so {rule}.")
        others = [name for name, field in self._export.fields.items() if field.rank >= 0]
        others = [name for name in others if name not in self._choice.names]
        if others:
            scan.labels_from += f", and not {short_list(others)}"


def _differ(first: Labels, second: Labels) -> bool:
    return set(first.values) != set(second.values) or (first.boxes, first.regions) != (second.boxes, second.regions)
