"""Labels that say that there is none: NA and its like, and -1, which may also be a grade."""

from collections.abc import Sequence

from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import numbers
from tfmill.data.formats.base import Data

MINUS_ONE_REASON = "the label is -1, which stands for none; if it does not, set data.minus_one=label"
# As R, pandas and spreadsheets write them. Na is sodium, so only NA counts.
_MISSING = frozenset("n/a #n/a #na <na> nan null #value! #ref! #div/0! #name? #num! #null!".split())


def cleaned(cell: str) -> str:
    """Returns a label cell's value, which is empty if it is missing."""
    return "" if cell == "NA" or cell.lower() in _MISSING else numbers.without_zero_decimal(cell)


def leaves_out_minus_one(labels: Sequence[str], roles: Sequence[str], where: str, data: Data) -> bool:
    """Returns whether -1 marks the examples that have no label here.

    It is a label beside other negative numbers, or beside a lone 1. It is none if it fills whole splits, or if the
    other labels do not go on from it, as 0, 1 and 2 do.

    Args:
        labels: Each example's label.
        roles: Each example's split, table or shard.
        where: What messages call the labels.
        data: The recipe's `data` section, whose data.minus_one decides if it is set.

    Raises:
        Ambiguous: If -1 may as well be the lowest grade.
    """
    others = set(labels) - {"-1", ""}
    if "-1" not in labels:
        return False
    if data.minus_one:
        return data.minus_one != "label"
    if others == {"1"} or any(label[:1] == "-" and label[1:2].isdecimal() for label in others):
        return False
    labelled_roles = {role for role, label in zip(roles, labels, strict=True) if label in others}
    is_among_labels = any(role in labelled_roles for role, label in zip(roles, labels, strict=True) if label == "-1")
    if not (is_among_labels and "0" in others and all(map(str.isdecimal, others))):
        return True
    raise Ambiguous(
        f"{where} has -1 for {labels.count('-1'):,} of {len(labels):,} examples, beside 0 and higher numbers. "
        "Is -1 a label too?",
        [
            Reading("-1 as a label like the others", {"data.minus_one": "label"}),
            Reading("-1 as no label, which leaves those examples out", {"data.minus_one": "unknown"}),
        ],
    )
