"""Chooses what is held out, where the data does not say. Each family takes one side, and keeps it as the data grows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfmill.base import counted, some
from tfmill.config.settings import Data
from tfmill.data.quality.duplicates import grouping
from tfmill.data.quality.duplicates.fingerprints import scored_on, trained_on
from tfmill.data.record_spec import AnySpec
from tfmill.data.records import moving
from tfmill.store.records import Examples
from tfmill.store.versions import Version

_TRAIN, _OPEN, _HELD_OUT = 2, 0, 1  # a family goes by the highest claim on any of its members
_LEAST = 0.25  # of data.eval_share; if the past leaves less than this to hold out, the hash decides
_GROUPS_TO_JUDGE = 12  # a group of one class counts as one example, and the gate needs about as many


class Sides(NamedTuple):
    index: pa.Table  # with each family's fold
    held_out: NDArray[np.bool_]
    related: int  # examples that share their side with a copy or a near-duplicate
    caveats: list[str]


@dataclass(frozen=True)
class Splitter:
    near_copies: bool = True
    serving: Version | None = None

    def sides(self, examples: Examples, free: NDArray[np.bool_], layout: AnySpec, data: Data) -> Sides:
        """The examples come sorted by content, each with the split that the data or its own hash gave it."""
        names = examples.column(layout.target.CLASS_COLUMN) if layout.target.CLASS_COLUMN else np.zeros(len(examples))
        classes, hashed = np.unique(names, return_inverse=True)[1], examples.column("split") != "train"
        family, too_alike = grouping.find(examples, free, classes, layout if self.near_copies else None)
        folds = examples.column("fold")[np.unique(family, return_index=True)[1]]

        def by_family(claims: np.ndarray) -> np.ndarray:
            np.maximum.at(highest := np.zeros(len(folds), int), family, claims)
            return highest

        given = by_family(np.where(free, _OPEN, np.where(hashed, _HELD_OUT, _TRAIN)))
        for claims in (np.maximum(given, by_family(self._past(examples, layout, data))), given):
            held_out = np.where(claims == _OPEN, folds < data.eval_share, claims == _HELD_OUT)
            if held_out[family][free].mean() >= _LEAST * data.eval_share:
                break
        is_open, is_grouped = claims == _OPEN, bool((examples.column("group")[free] != "").any())
        if is_grouped:
            has_one_class_each = layout.target.CLASS_COLUMN and len(set(zip(family, classes, strict=True))) == len(
                folds
            )
            fewest = _GROUPS_TO_JUDGE if has_one_class_each else 1
            _towards_the_share(
                np.bincount(family, free) / free.sum(), held_out, is_open, folds, data.eval_share, fewest
            )
        for members in np.split(order := np.argsort(classes), np.flatnonzero(np.diff(classes[order])) + 1):
            wanted = {True, False} if is_grouped else set(hashed[members])
            _keep_both_sides(np.unique(family[members]), wanted, held_out, is_open, folds)

        folds = np.where(free, _on_their_side(folds, held_out, data.eval_share)[family], examples.column("fold"))
        index = moving.replaced(examples.table, fold=folds)
        caveats = []
        if len(alike := examples.column("source")[too_alike & free]):
            caveats.append(
                f"{counted(len(alike), 'images are')} so alike that they cannot be kept on one side of the split, "
                f"such as {some(alike.tolist(), 2)}. Say what belongs together with data.group_by."
            )
        related = 0 if is_grouped else np.count_nonzero(free & (np.bincount(family)[family] > 1))
        return Sides(index, np.where(free, held_out[family], hashed), int(related), caveats)

    def _past(self, examples: Examples, layout: AnySpec, data: Data) -> np.ndarray:
        """The side that each example had for the serving model, unless the recipe now asks for another split."""
        claims = np.full(len(examples), _OPEN)
        rule = {"data.eval_share": data.eval_share, "data.group_by": data.group_by}
        if self.serving and all(self.serving.card.recipe.get(key) == value for key, value in rule.items()):
            lists = [scored_on(self.serving), trained_on(self.serving)]
            is_changed = ~np.isin(digests := examples.column("digest"), (lists[0] | lists[1]).digests)
            for claim, seen in zip((_HELD_OUT, _TRAIN), lists, strict=True):
                claims[np.isin(digests, seen.digests)] = claim
                claims[np.flatnonzero(is_changed)[seen.knows(examples.where(is_changed), layout)]] = claim
        return claims


def _towards_the_share(
    sizes: np.ndarray, held_out: np.ndarray, is_open: np.ndarray, folds: np.ndarray, share: float, fewest: int
) -> None:
    """A hash of a few groups can miss by far. This holds out from half to twice the share, and `fewest` if they fit."""
    movable = sorted(np.flatnonzero(is_open).tolist(), key=lambda one: folds[one])
    total, count, most = sizes[held_out].sum(), int(held_out.sum()), min(2 * share, (1 + share) / 2) + 1e-9
    for one in reversed(movable):
        if total > most and held_out[one]:
            held_out[one] = False
            total, count = total - sizes[one], count - 1
    for one in movable:
        if (total < share / 2 or count < fewest) and not held_out[one] and total + sizes[one] <= most:
            held_out[one] = True
            total, count = total + sizes[one], count + 1


def _keep_both_sides(
    own: np.ndarray, wanted: set[bool], held_out: np.ndarray, is_open: np.ndarray, folds: np.ndarray
) -> None:
    """Joining examples must not cost a class its place on a side. Its last family stays in training."""
    for side in wanted - set(held_out[own]):
        if len(movable := own[is_open[own]]) and (len(own) > 1 or not side):
            held_out[movable[folds[movable].argmin() if side else folds[movable].argmax()]] = side


def _on_their_side(folds: np.ndarray, held_out: np.ndarray, share: float) -> np.ndarray:
    """The folds below the share are held out. One on the wrong side moves to its like place on the other."""
    moved = np.where(held_out, (folds - share) * share / (1 - share), share + folds * (1 - share) / share)
    return np.where(held_out == (folds < share), folds, moved)
