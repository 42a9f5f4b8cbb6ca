"""Whether a column of labels holds classes, or tags, measured numbers or free text."""

import re
from collections import Counter
from collections.abc import Sequence

from tfmill.base import some
from tfmill.data.formats import numbers, splits
from tfmill.data.formats.evidence import OtherTask

OVERRULE = "If each value is one class, set data.task=classification."
UNLABELLED = "the label is -1, which stands for none; give it another name if it is a class"
PLAIN_SEPARATOR = r"\s*[,;|\n]\s*"
_WHOLE = re.compile(r"[-+]?\d+")
_CLASS_WORDS = frozenset("class classes category id code species kind type identity sku".split())
_QUANTITY_WORDS = frozenset(
    """
    age weight mass count price cost score length height width depth size area volume angle degrees distance speed
    temperature thickness diameter years months days seconds percent calories value amount kg g grams mm cm""".split()
)
_TAG_WORDS = frozenset("tags tag genres attributes".split())
_FEW, _MANY = 10, 20  # distinct values


def no_label(values: Sequence[str]) -> str | None:
    """-1, if it marks examples without a label here. Beside a lone 1, or a -2, it is a class."""
    others = set(values) - {"-1", ""}
    is_class = others == {"1"} or any(re.match(r"-\d", value) for value in others)
    return "-1" if "-1" in values and not is_class else None


def task_of(cells: Sequence[str], title: str, where: str) -> str:
    """Raises OtherTask where the cells do not tell. `where` names the column, or whatever holds them."""
    counts, words = Counter(values := list(filter(None, cells))), set(splits.words(title))
    found = {value: match[1] for value in counts if (match := numbers.PATTERN.fullmatch(value))}
    if found and 10 * sum(counts[value] for value in found) >= 9 * len(values):
        have_units = any(value != number for value, number in found.items()) and len(found) > _MANY
        if not (have_units or _are_measured(list(found.values()), len(values), words)):
            return "classification"
        if have_units or words & _QUANTITY_WORDS or not all(map(_WHOLE.fullmatch, found.values())):
            return "regression"
        raise OtherTask(
            f"{where} holds {len(found):,} different whole numbers, such as {some(list(found)[:3])}. "
            "Set data.task=regression if they are quantities, or data.task=classification if each is a class."
        )
    is_titled_so = bool(words & _TAG_WORDS)
    are_lists = "[]" in counts or all(value.startswith('["') for value in counts)
    if counts and (are_lists or separator(list(counts), is_titled_so) or (is_titled_so and "" in cells)):
        return "tagging"
    if len(counts) > _MANY and 10 * len(counts) > 9 * len(values) and not words & {*_CLASS_WORDS, "label"}:
        raise OtherTask(
            f"{where} has another value for nearly every example, such as {values[0]!r}, so these are no "
            f"classes. Name the labels in data.label. {OVERRULE}"
        )
    return "classification"


def _are_measured(values: list[str], examples: int, words: set[str]) -> bool:
    count = len(values)
    is_thin = examples < 3 * count  # too few examples of each to be a class
    if words & _CLASS_WORDS or any(re.match(r"0\d", value) for value in values):
        return False
    if not all(map(_WHOLE.fullmatch, values)):
        return count > _MANY or (count > 3 and is_thin) or (count > _FEW and bool(words & _QUANTITY_WORDS))
    if words & _QUANTITY_WORDS:
        return count > _FEW
    low, high = min(map(int, values)), max(map(int, values))
    if count <= _MANY or (low in (0, 1) and 10 * count > 9 * (high - low)):  # ids count up without gaps
        return False
    are_codes = high - low > 10 * count and examples >= 10 * count
    return is_thin if words & {"label", "labels"} or not words else not are_codes


def separator(values: list[str], is_titled_so: bool) -> str | None:
    """What stands between the tags of a value, if the parts combine freely. Those of "polar bear" do not."""
    for between in (PLAIN_SEPARATOR, r"\s*[+/&]\s*", r"\s+"):
        lists = {value: re.split(between, value.strip("[]() ")) for value in values}
        lists = {value: [part.strip("'\"") for part in parts] for value, parts in lists.items()}
        several = {value: parts for value, parts in lists.items() if len(set(parts)) > 1}
        alone = {parts[0] for parts in lists.values() if len(parts) == 1}
        first = {parts[0] for parts in several.values()}
        later = {part for parts in several.values() for part in parts[1:]}
        tags = alone | first | later
        if not several or any(len(set(parts)) == 1 < len(parts) for parts in lists.values()):  # 3+3 is a grade
            continue
        stand_alone = [value for value, parts in several.items() if alone.issuperset(parts)]
        move_about = 3 * len(first & later) >= len(tags) and len(values) > len(tags)
        repeat = sum(map(len, lists.values())) > len(tags)
        are_ids = all(map(str.isdecimal, tags)) and len(set(map(len, lists.values()))) > 1
        is_plainly_a_list = is_titled_so or are_ids or any(value.startswith("[") for value in several)
        in_any_place = (first & later or alone & later) and between == PLAIN_SEPARATOR and len(values) >= len(tags)
        if 2 * len(stand_alone) >= len(several) or move_about or in_any_place or (is_plainly_a_list and repeat):
            return between
    return None
