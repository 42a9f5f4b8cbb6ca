"""Makes one label of the answers that several annotators gave about a file."""

import statistics
from collections import Counter
from collections.abc import Sequence

from tfmill.base import Unreadable
from tfmill.data.formats import boxes, outlines, tag_lists, transcripts
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.exports.export import Labels, Record

RULES = {
    Annotation.CLASS: "the majority counts",
    Annotation.TAGS: "the majority counts for each tag, and a tie leaves it unknown",
    Annotation.VALUE: "the median counts",
    Annotation.TEXT: "the commonest transcript counts, or else the latest",
    Annotation.BOXES: "the latest annotation counts",
    Annotation.MASK: "the latest annotation counts",
}
DISAGREEMENT = "its annotators disagree, and no class has a majority"
NO_ANSWER = "its annotation gives no answer; with data.task=tagging, that means no tags"


class Undecided(Exception):
    """The answers give no label. The file is left out, with the message as the reason."""


def voters(records: Sequence[Record]) -> list[Record]:
    """Returns the records that count, the latest first: each annotator's last one, or those marked as ground truth."""
    counted = [record for record in records if record.is_ground_truth] or records
    latest = {}
    for number, record in enumerate(sorted(counted, key=lambda record: record.time)):
        latest[record.annotator or number] = record
    return sorted(latest.values(), key=lambda record: record.time)[::-1]


def label(answers: Sequence[Labels], annotation: Annotation) -> str:
    """Returns the `Item.label` for these answers, of which the latest is the first. `RULES` says how.

    Raises:
        Undecided: If none answers the question, or no class has a majority.
        Unreadable: If an answer is faulty.
    """
    latest = answers[0]
    if latest.flaw:
        raise Unreadable(latest.flaw)
    if annotation == Annotation.BOXES:
        return boxes.packed(latest.boxes)
    if annotation == Annotation.MASK:
        return latest.mask_file or outlines.packed(latest.regions, latest.size, in_fractions=True)
    if annotation == Annotation.TAGS:
        return _tags(answers)
    given = [labels.values for labels in answers if labels.values]
    if not given:
        raise Undecided(NO_ANSWER)
    if annotation == Annotation.TEXT:
        return statistics.mode(transcripts.normalize(" ".join(lines)) for lines in given)
    if any(len(set(values)) > 1 for values in given):
        raise Unreadable("it has several labels, as for data.task=tagging")
    votes = [values[0] for values in given]
    if annotation == Annotation.VALUE:
        return repr(statistics.median(map(float, votes)))
    winner = statistics.mode(votes)
    if 2 * votes.count(winner) <= len(votes):
        raise Undecided(DISAGREEMENT)
    return winner


def _tags(answers: Sequence[Labels]) -> str:
    votes = Counter(tag for labels in answers for tag in set(labels.values))
    present = [tag for tag, count in votes.items() if 2 * count > len(answers)]
    tied = [tag for tag, count in votes.items() if 2 * count == len(answers)]
    return tag_lists.packed(present, unknown=tied)
