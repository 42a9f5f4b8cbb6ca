"""What a labelling tool's files say, in one form for all tools."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tfmill.data.formats import outlines
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Columns
from tfmill.data.formats.boxes import Box

# The types of annotation that each kind of field can give. The first is its own.
CHOICES = (Annotation.CLASS, Annotation.TAGS, Annotation.VALUE)
TAGS = (Annotation.TAGS, Annotation.CLASS)
NUMBERS = (Annotation.VALUE, Annotation.CLASS)
TRANSCRIPTS = (Annotation.TEXT, Annotation.CLASS, Annotation.VALUE)
BOXES = (Annotation.BOXES,)
RECTANGLES = (Annotation.BOXES, Annotation.MASK)
OUTLINES = (Annotation.MASK, Annotation.BOXES)
MASKS = (Annotation.MASK,)


class Field(NamedTuple):
    """One question that was asked about each file, such as a control in Label Studio.

    Attributes:
        types: The types of annotation that it can give, its own first. None, if tfmill cannot read it.
        rank: Unless data.label names a field, only those of the highest rank are considered.
        is_typed: Whether the export states its type. If not, the user is asked.
        aliases: Other values of data.label that name it: the titles under which a plain table has it.
    """

    types: tuple[Annotation, ...]
    rank: int = 0
    is_typed: bool = True
    aliases: tuple[str, ...] = ()


@dataclass(slots=True)
class Labels:
    """One annotator's answer about one file, in one field.

    Attributes:
        values: Class names, a number, or the lines of a transcript.
        boxes: The boxes, which include those around the regions.
        regions: The regions. Polygons are in fractions of the image's size.
        size: The width and height that the export states for the image.
        mask_file: The name in the tree of a mask.
        flaw: Why the answer cannot be used, if it cannot.
    """

    values: list[str] = dataclasses.field(default_factory=list)
    boxes: list[Box] = dataclasses.field(default_factory=list)
    regions: list[outlines.Region] = dataclasses.field(default_factory=list)
    size: outlines.Size | None = None
    mask_file: str = ""
    flaw: str = ""

    @property
    def is_blank(self) -> bool:
        """Whether it marks nothing."""
        return not (self.values or self.boxes or self.regions or self.mask_file)

    @classmethod
    def joined(cls, parts: Iterable["Labels"]) -> "Labels":
        """Returns one answer that holds all these."""
        whole = cls()
        for part in parts:
            whole.values += part.values
            whole.boxes += part.boxes
            whole.regions += part.regions
            whole.size = whole.size or part.size
            whole.mask_file = whole.mask_file or part.mask_file
            whole.flaw = whole.flaw or part.flaw
        return whole


class Record(NamedTuple):
    """One annotator's answers about one file.

    Attributes:
        document: The name in the tree of the file that holds the record.
        place: Where it is in that file, such as "line 4".
        written: The path or URL of the image or clip, as the export has it.
        answers: The labels in each field that was answered.
        role: The split that the record states, as `splits` describes.
        columns: What else it says about the file.
        annotator: Who answered. A later answer replaces that person's earlier ones.
        time: When, as text that sorts by time.
        is_ground_truth: Whether it overrules the other annotators.
        unlabelled: Why the record gives no label, if it gives none.
    """

    document: str
    place: str
    written: str
    answers: dict[str, Labels]
    role: str = ""
    columns: Columns = ()
    annotator: str = ""
    time: str = ""
    is_ground_truth: bool = False
    unlabelled: str = ""

    @property
    def where(self) -> str:
        """The record's location, for messages."""
        return f"{self.document} {self.place}"


@dataclass
class Export:
    """All that one tool's files in a data set say.

    Attributes:
        records: The answers.
        fields: The questions, by name.
        classes: Each field's classes in the tool's own order, where it has one.
        mask_names: For each field of mask files, the classes by their codes.
        is_audio: Whether the files are clips, and not images.
        empty_is_answer: Whether a record without an answer in a field says "nothing here", and not "not labelled".
        splits_from: Where the records' own splits come from, as the plan shows it.
        used: The names in the tree that were read, besides the records' documents.
    """

    records: list[Record] = dataclasses.field(default_factory=list)
    fields: dict[str, Field] = dataclasses.field(default_factory=dict)
    classes: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    mask_names: dict[str, dict[int, str]] = dataclasses.field(default_factory=dict)
    is_audio: bool = False
    empty_is_answer: bool = False
    splits_from: str = ""
    used: set[str] = dataclasses.field(default_factory=set)

    def answers_in(self, name: str) -> list[Labels]:
        """Returns all the answers in one field."""
        return [record.answers[name] for record in self.records if name in record.answers]
