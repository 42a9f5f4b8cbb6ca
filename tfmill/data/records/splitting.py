"""Chooses what is held out, where the data does not say.

A group (duplicates, near-duplicates, or the items that `data.group_by` joins) goes into one split as a whole, and stays
there as the data grows. Each group has a `fold`, a hash between 0 and 1, and those below `data.eval_share` are held out
unless something speaks against it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfmill.base import counted, short_list
from tfmill.config.settings import Data
from tfmill.data.formats import holdout
from tfmill.data.quality.duplicates import fingerprints, grouping
from tfmill.data.record_spec import AnySpec
from tfmill.data.records import moving
from tfmill.store.records import Examples
from tfmill.store.versions import Version

# The claims that the data or the served model may have on an example. A group goes by the highest among its members.
_UNCLAIMED = 0
_HELD_OUT = 1
_TRAIN = 2

_MIN_OF_EVAL_SHARE = 0.25  # if the served model's claims leave less of data.eval_share to hold out, they are ignored
_MIN_HELD_OUT_GROUPS = 12  # a group of one class counts as one example, and the gate needs about as many


class SplitAssignment(NamedTuple):
    """Which examples are held out."""

    index: pa.Table  # in which the members of a group share a fold
    held_out: NDArray[np.bool_]
    related: int  # how many examples share their group with a duplicate or a near-duplicate
    caveats: list[str]


@dataclass(frozen=True)
class Splitter:
    """Makes the train and eval splits.

    Attributes:
        near_copies: Whether near-duplicates are searched for and kept together.
        serving: The served version. What it trained on or was scored on stays in that split.
    """

    near_copies: bool = True
    serving: Version | None = None

    def assign(self, examples: Examples, free: NDArray[np.bool_], spec: AnySpec, data: Data) -> SplitAssignment:
        """Chooses the split of each free example.

        Args:
            examples: Sorted by content, each with the split that the data or its own hash gave it.
            free: Those to which the data gives no split.
            spec: What their records hold.
            data: The recipe's `data` settings.
        """
        classes = grouping.class_ids(examples, spec)
        was_held_out = examples.column("split") != "train"
        data_claims = np.where(free, _UNCLAIMED, np.where(was_held_out, _HELD_OUT, _TRAIN))
        is_never_trained_on = spec.target.is_never_trained_on(examples)
        data_claims[free & is_never_trained_on] = _HELD_OUT
        served_claims = self._served_claims(examples, spec, data)

        # The served model's split stands, though today's search may find a pair across it that its own did not.
        searched_spec = spec if self.near_copies else None
        was_searched = bool(self.serving and self.serving.card.recipe.get("health.near_copies"))
        group_of, too_alike = grouping.find(
            examples, free, classes, searched_spec, served_claims if was_searched else None
        )
        folds = examples.column("fold")
        split = _GroupSplit.by_claims(group_of, folds, np.maximum(data_claims, served_claims), data.eval_share)
        if split.held_out[group_of][free].mean() < _MIN_OF_EVAL_SHARE * data.eval_share:
            if was_searched:
                group_of, too_alike = grouping.find(examples, free, classes, searched_spec)
            split = _GroupSplit.by_claims(group_of, folds, data_claims, data.eval_share)

        has_named_groups = bool((examples.column("group")[free] != "").any())
        if spec.target.FEWEST_HELD_OUT:
            trainable = np.bincount(group_of, free & ~is_never_trained_on)
            min_groups = spec.target.FEWEST_HELD_OUT + int((split.held_out & (trainable == 0)).sum())
            split.approach_eval_share(trainable / max(trainable.sum(), 1), min_groups)
        elif has_named_groups:
            has_one_class_each = len(set(zip(group_of, classes, strict=True))) == len(split.folds)
            min_groups = _MIN_HELD_OUT_GROUPS if spec.target.CLASS_COLUMN and has_one_class_each else 1
            split.approach_eval_share(np.bincount(group_of, free) / free.sum(), min_groups)
        for members in _rows_by_class(classes):
            required = {True, False} if has_named_groups else set(was_held_out[members])
            split.keep_class_in_splits(np.unique(group_of[members]), required)

        too_alike = too_alike & (not spec.target.EXPECTS_LOOK_ALIKES)
        has_relatives = np.bincount(group_of)[group_of] > 1
        index = moving.with_columns(examples.table, fold=np.where(free, split.final_folds()[group_of], folds))
        return SplitAssignment(
            index=index.append_column(grouping.SEARCHED, pa.array(free & self.near_copies)),
            held_out=np.where(free, split.held_out[group_of], was_held_out),
            related=0 if has_named_groups else int(np.count_nonzero(free & has_relatives)),
            caveats=_too_alike_caveats(examples.column("source")[too_alike & free].tolist()),
        )

    def _served_claims(self, examples: Examples, spec: AnySpec, data: Data) -> np.ndarray:
        """The split that each example had for the served model, unless the recipe now asks for another one."""
        claims = np.full(len(examples), _UNCLAIMED)
        if not self.serving or not _is_split_alike(self.serving.card.recipe, data):
            return claims
        scored_on = fingerprints.scored_on(self.serving)
        trained_on = fingerprints.trained_on(self.serving)
        digests = examples.column("digest")
        changed_rows = np.flatnonzero(~np.isin(digests, (scored_on | trained_on).digests))
        for claim, seen in ((_HELD_OUT, scored_on), (_TRAIN, trained_on)):
            claims[np.isin(digests, seen.digests)] = claim
            claims[changed_rows[seen.recognizes(examples.take(changed_rows), spec)]] = claim
        return claims


@dataclass(frozen=True)
class _GroupSplit:
    """A split in the making. Each array has an entry for each group, and the methods change `held_out` in place."""

    folds: np.ndarray
    held_out: np.ndarray
    is_movable: np.ndarray
    eval_share: float

    @classmethod
    def by_claims(cls, group_of: np.ndarray, folds: np.ndarray, claims: np.ndarray, eval_share: float) -> "_GroupSplit":
        """Takes arrays with an entry for each example. A group gets the fold of its first member."""
        _, first_members = np.unique(group_of, return_index=True)
        group_folds = folds[first_members]
        group_claims = np.full(len(first_members), _UNCLAIMED)
        np.maximum.at(group_claims, group_of, claims)
        is_movable = group_claims == _UNCLAIMED
        held_out = np.where(is_movable, group_folds < eval_share, group_claims == _HELD_OUT)
        return cls(group_folds, held_out, is_movable, eval_share)

    def approach_eval_share(self, fractions: np.ndarray, min_groups: int) -> None:
        """Holds out from half to twice `eval_share`, which the hashes of a few groups can miss by far.

        Args:
            fractions: Each group's fraction of the examples.
            min_groups: How many groups to hold out, if that many fit.
        """
        movable = sorted(np.flatnonzero(self.is_movable).tolist(), key=lambda group: self.folds[group])
        max_fraction = min(2 * self.eval_share, (1 + self.eval_share) / 2) + 1e-9
        fraction = fractions[self.held_out].sum()
        count = int(self.held_out.sum())
        for group in reversed(movable):
            if fraction > max_fraction and self.held_out[group]:
                self.held_out[group] = False
                fraction -= fractions[group]
                count -= 1
        for group in movable:
            needs_more = fraction < self.eval_share / 2 or count < min_groups
            if needs_more and not self.held_out[group] and fraction + fractions[group] <= max_fraction:
                self.held_out[group] = True
                fraction += fractions[group]
                count += 1

    def keep_class_in_splits(self, groups: np.ndarray, required: set[bool]) -> None:
        """Moves a group where grouping has cost a class its place in a split. Its only group stays in training.

        Args:
            groups: Those that have examples of the class.
            required: The values of `held_out` that must occur among them.
        """
        movable = groups[self.is_movable[groups]]
        if not len(movable):
            return
        for hold_out in required - set(self.held_out[groups]):
            if not hold_out:
                self.held_out[movable[self.folds[movable].argmax()]] = False
            elif len(groups) > 1:
                self.held_out[movable[self.folds[movable].argmin()]] = True

    def final_folds(self) -> np.ndarray:
        """Folds that are below `eval_share` just for the held-out groups. Others are rescaled to the other range."""
        share = self.eval_share
        into_eval = (self.folds - share) * share / (1 - share)
        into_train = share + self.folds * (1 - share) / share
        is_in_range = self.held_out == (self.folds < share)
        return np.where(is_in_range, self.folds, np.where(self.held_out, into_eval, into_train))


def _is_split_alike(served_recipe: Mapping[str, Any], data: Data) -> bool:
    """Whether the recipe asks for the split that the served model had."""
    served_data = Data(split_by=served_recipe.get("data.split_by"))
    return (
        served_recipe.get("data.eval_share") == data.eval_share
        and served_recipe.get("data.group_by") == data.group_by
        and holdout.split_by(served_data) == holdout.split_by(data)
    )


def _rows_by_class(classes: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(classes)
    starts = np.flatnonzero(np.diff(classes[order])) + 1
    return np.split(order, starts)


def _too_alike_caveats(sources: list[str]) -> list[str]:
    if not sources:
        return []
    return [
        f"{counted(len(sources), 'images are')} so alike that they cannot be kept on one side of the split, "
        f"such as {short_list(sources, 2)}. Say what belongs together with data.group_by."
    ]
