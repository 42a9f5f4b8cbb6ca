"""Guesses whether a column of labels holds classes, lists of tags, regression targets or free text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from tfmill.base import short_list
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import numbers, splits
from tfmill.data.formats.annotations import Annotation, reading_as

LIST_SEPARATOR = r"\s*[,;|\n]\s*"
_SPACES = r"\s+"
_SEPARATORS = (LIST_SEPARATOR, r"\s*[+/&]\s*", _SPACES)  # the clearest first
_JSON_CONTAINER = re.compile(r'[\[{]"|\[[-\d.e, ]+\]$')
_INTEGER = re.compile(r"[-+]?\d+")
_CLASS_WORDS = frozenset("class classes category id code species breed kind type identity sku".split())
_QUANTITY_WORDS = frozenset(
    """
    age weight mass count price cost score length height width depth size area volume angle degrees distance speed
    temperature thickness diameter years months days seconds percent calories value amount kg g grams mm cm""".split()
)
_LABEL_WORDS = frozenset("label labels target".split())
_TAG_WORDS = frozenset("tags tag genres attributes".split())
_FEW_VALUES = 10
_MANY_VALUES = 20


def are_one_to_one(pairs: Iterable[tuple[object, object]]) -> bool:
    """Returns whether two labellings of the same examples are the same up to names, and have several classes."""
    distinct = set(pairs)
    firsts = {first for first, _ in distinct}
    seconds = {second for _, second in distinct}
    return len(distinct) > 1 and len(distinct) == len(firsts) == len(seconds)


def annotation_of(cells: Sequence[str], title: str, where: str) -> Annotation:
    """Tells from a column's cells what type of annotation they are.

    Args:
        cells: The column's cells.
        title: The column's title. It may be empty.
        where: What messages call the column.

    Returns:
        `CLASS`, `TAGS` or `VALUE`.

    Raises:
        Ambiguous: If the cells could be classes as well as quantities or tags, or are free text.
    """
    values = list(filter(None, cells))
    counts = Counter(values)
    title_words = set(splits.words(title))
    numerals = {value: match[1] for value in counts if (match := numbers.WITH_COMMON_UNIT.fullmatch(value))}
    numeric_count = sum(counts[value] for value in numerals)
    if numerals and 10 * numeric_count >= 9 * len(values):
        return _annotation_of_numbers(numerals, len(values), title_words, where)
    if "[]" in counts or any(map(_JSON_CONTAINER.match, counts)):
        return Annotation.TAGS
    has_tag_title = bool(title_words & _TAG_WORDS)
    separator = tag_separator(list(counts), has_tag_title)
    are_nearly_unique = len(counts) > _MANY_VALUES and 10 * len(counts) > 9 * len(values)
    may_be_sentences = separator == _SPACES and are_nearly_unique and title_words.isdisjoint(_TAG_WORDS | _LABEL_WORDS)
    if (separator and not may_be_sentences) or (has_tag_title and values and "" in cells):
        return Annotation.TAGS
    readings = [reading_as(Annotation.CLASS, "each value as one class")]
    if separator:
        readings.append(reading_as(Annotation.TAGS, "each word as a tag"))
    if are_nearly_unique:
        raise Ambiguous(
            f"{where} has another value for nearly every example, such as {values[0]!r}, so these seem to be no "
            "classes. Name the labels in data.label.",
            readings,
        )
    return Annotation.CLASS


def _annotation_of_numbers(
    numerals: dict[str, str], example_count: int, title_words: set[str], where: str
) -> Annotation:
    """`numerals` maps each distinct cell to its number without the unit."""
    distinct = list(numerals.values())
    has_units = list(numerals) != distinct
    has_fractions = not all(map(_INTEGER.fullmatch, distinct))
    are_many = len(distinct) > _MANY_VALUES
    is_sparse = example_count < 3 * len(distinct)  # too few examples of each value for it to be a class
    if has_units and are_many:
        return Annotation.VALUE
    if title_words & _CLASS_WORDS or any(re.match(r"0\d", numeral) for numeral in distinct):
        return Annotation.CLASS
    if title_words & _QUANTITY_WORDS and len(distinct) > _FEW_VALUES:
        return Annotation.VALUE
    if has_fractions and len(distinct) > 3:
        if are_many or is_sparse:
            return Annotation.VALUE
    elif not are_many or _are_ids(distinct, title_words, is_sparse):
        return Annotation.CLASS
    raise Ambiguous(
        f"{where} holds {len(distinct):,} different numbers, such as {short_list(list(numerals)[:3])}.",
        [reading_as(Annotation.VALUE, "quantities"), reading_as(Annotation.CLASS, "each number as one class")],
    )


def _are_ids(integers: list[str], title_words: set[str], is_sparse: bool) -> bool:
    """Ages and scores count up too, so under a title of their own, numbers are never taken for ids."""
    if title_words and title_words.isdisjoint(_LABEL_WORDS):
        return False
    ids = set(map(int, integers))
    min_coverage = 0.9 if title_words else 1  # without a title, gaps give away ages
    count_up = min(ids) in (0, 1) and len(ids) > min_coverage * (max(ids) - min(ids))
    return count_up or bool(title_words - {"target"} and not is_sparse)


def tag_separator(values: list[str], has_tag_title: bool) -> str | None:
    """Returns the pattern that separates tags in these distinct values, or None if they are not lists.

    Tags combine freely, which the words of "polar bear" do not.
    """
    return next((pattern for pattern in _SEPARATORS if _separates_tags(pattern, values, has_tag_title)), None)


def _separates_tags(separator: str, values: list[str], has_tag_title: bool) -> bool:
    parts_of = {value: _split(value, separator) for value in values}
    compounds = {value: parts for value, parts in parts_of.items() if len(set(parts)) > 1}
    has_doubled_part = any(len(parts) > 1 and len(set(parts)) == 1 for parts in parts_of.values())  # 3+3 is a grade
    if not compounds or has_doubled_part:
        return False
    alone = {parts[0] for parts in parts_of.values() if len(parts) == 1}
    first = {parts[0] for parts in compounds.values()}
    later = {part for parts in compounds.values() for part in parts[1:]}
    tags = alone | first | later
    lengths = [len(parts) for parts in parts_of.values()]

    parts_occur_alone = 2 * sum(map(alone.issuperset, compounds.values())) >= len(compounds)
    many_change_position = 3 * len(first & later) >= len(tags) and len(values) > len(tags)
    any_changes_position = bool((first | alone) & later) and len(values) >= len(tags)
    are_id_lists = all(map(str.isdecimal, tags)) and len(set(lengths)) > 1
    are_declared_lists = has_tag_title or are_id_lists or any(value.startswith("[") for value in compounds)
    tags_repeat = sum(lengths) > len(tags)
    return (
        parts_occur_alone
        or many_change_position
        or (separator == LIST_SEPARATOR and any_changes_position)
        or (are_declared_lists and tags_repeat)
    )


def _split(value: str, separator: str) -> list[str]:
    return [part.strip("'\"") for part in re.split(separator, value.strip("[]() "))]
