"""Chooses the field of an export that holds the labels, and the type of annotation to read from it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfmill.base import InputError, did_you_mean, short_list
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import annotations, numbers
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data
from tfmill.data.formats.exports.export import Export, Field
from tfmill.data.formats.tables.sheet import title_key

_SHAPES = (Annotation.MASK, Annotation.BOXES)
_MEANINGS = {Annotation.CLASS: "classes", Annotation.VALUE: "quantities", Annotation.TEXT: "transcripts"}
_SHOWN_VALUES = 3


class Choice(NamedTuple):
    """What is learned: one field, or several of regions that are drawn into one mask."""

    names: list[str]
    annotation: Annotation


def choose(export: Export, data: Data, shown: str, noun: str) -> Choice:
    """Returns the field that data.label names, or else the only one that fits.

    Args:
        export: The parsed files.
        data: The recipe's `data` section.
        shown: What messages call the export.
        noun: The tool's word for a field.

    Raises:
        Ambiguous: If several fields fit, or the export does not say what type the field has.
        InputError: If no field fits.
    """
    wanted = annotations.wanted(data)
    listed = [name.strip() for name in (data.label or "").split(",")]
    if len(listed) > 1 and all(_has_shapes(export.fields.get(name)) for name in listed):
        return Choice(listed, _annotation(export, listed[0], wanted, shown))
    names = named(export, data.label) if data.label else _candidates(export, wanted)
    if not names:
        hint = did_you_mean(data.label or "", list(export.fields)) or f" It has: {short_list(list(export.fields), 20)}."
        raise InputError(f"{shown} has no {noun} {data.label}.{hint}")
    if len(names) > 1 or (not data.label and export.fields[names[0]].rank < 0):
        raise _which_field_error(export, names, f"Which {noun} of {shown} holds the labels?")
    if not export.fields[names[0]].types:
        raise InputError(
            f"The {noun} {names[0]} of {shown} holds a kind of annotation that tfmill does not read, such as key "
            "points, parts of a clip or text about an image. docs/formats.md lists those that it reads."
        )
    return Choice(names, _annotation(export, names[0], wanted, shown))


def named(export: Export, label: str) -> list[str]:
    """Returns the fields that a value of data.label may mean."""
    if label in export.fields:
        return [label]
    key = title_key(label)
    return [name for name, field in export.fields.items() if key in map(title_key, (name, *field.aliases))]


def _candidates(export: Export, wanted: str | None) -> list[str]:
    """Narrows the fields down by one test after another. A test that none passes is ignored."""
    fields = export.fields
    tests: list[Callable[[Field], bool]] = [
        lambda field: bool(field.types),
        lambda field: field.rank >= 0,
        lambda field: wanted in field.types,
        lambda field: wanted is not None and _is_made_for(field, wanted),
    ]
    for test in tests:
        fields = {name: field for name, field in fields.items() if test(field)} or fields
    highest = max(field.rank for field in fields.values())
    return [name for name, field in fields.items() if field.rank == highest]


def _is_made_for(field: Field, wanted: str) -> bool:
    """Returns whether the wanted type is the field's own, or may be. Classes and tags are both choices."""
    own = set(field.types[:1] if field.is_typed else field.types)
    choices = {Annotation.CLASS, Annotation.TAGS}
    return wanted in own or (wanted in choices and bool(own & choices))


def _annotation(export: Export, name: str, wanted: str | None, shown: str) -> Annotation:
    field = export.fields[name]
    if wanted in field.types:
        return Annotation(wanted)
    if wanted in (Annotation.CLASS, Annotation.TAGS) and Annotation.BOXES in field.types:
        return Annotation.BOXES
    types = _open_types(export, name)
    if len(types) > 1 and not wanted:
        readings = [annotations.reading_as(annotation, _MEANINGS[annotation]) for annotation in types]
        raise Ambiguous(f"{shown} does not say what {name} holds.", readings, [_describe(export, name)])
    return types[0]


def _open_types(export: Export, name: str) -> list[Annotation]:
    """Returns the types that a field may be meant as."""
    field = export.fields[name]
    answers = export.answers_in(name)
    values = {value for labels in answers for value in labels.values}
    if not field.is_typed:
        are_numbers = all(map(numbers.WITH_COMMON_UNIT.fullmatch, values))
        return [kind for kind in field.types if kind in _MEANINGS and (kind != Annotation.VALUE or are_numbers)]
    has_several = any(len(set(labels.values)) > 1 for labels in answers)
    has_blanks = any(name not in record.answers for record in export.records if not record.unlabelled)
    is_one_checkbox = len(values) == 1 and export.empty_is_answer and has_blanks
    if field.types[0] == Annotation.CLASS and (has_several or is_one_checkbox):
        return [Annotation.TAGS]
    return [field.types[0]]


def _which_field_error(export: Export, names: Sequence[str], question: str) -> Ambiguous:
    readings = []
    outlined = [name for name in names if export.fields[name].types[:1] == (Annotation.MASK,)]
    if len(outlined) > 1 and all(_has_shapes(export.fields[name]) for name in outlined):
        readings.append(Reading(f"the regions of {' and '.join(outlined)}", {"data.label": ",".join(outlined)}))
    for name in filter(lambda name: export.fields[name].types, names):
        types = _open_types(export, name)
        if len(types) > 1:
            readings += [annotations.reading_as(kind, f"{name}, as {_MEANINGS[kind]}", label=name) for kind in types]
        else:
            readings.append(Reading(name, {"data.label": name}))
    return Ambiguous(question, readings, [_describe(export, name) for name in names])


def _has_shapes(field: Field | None) -> bool:
    return field is not None and set(field.types) == set(_SHAPES)


def _describe(export: Export, name: str) -> str:
    answers = export.answers_in(name)
    values = [value[:40] for labels in answers for value in labels.values]
    values += [shape.label for labels in answers for shape in (*labels.boxes, *labels.regions)]
    return f"{name}: {short_list(list(dict.fromkeys(values)), _SHOWN_VALUES)}"
