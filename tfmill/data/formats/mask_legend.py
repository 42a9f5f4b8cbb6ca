"""Completes a scan of masks with its *legend*: the class of each code, as `mask_codec` has them.

Every mask is read, since a rare class may be in only a few.
"""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np

from tfmill.base import InputError, Unreadable, events, limits, short_list, threads
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import mask_names, mask_orientation, mask_values, splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Item, ItemReader, Sample, Scan, Tree, read_image
from tfmill.data.formats.heuristics import image_stats
from tfmill.data.formats.mask_values import Histogram
from tfmill.io import buckets, files
from tfmill.modalities.image import mask_codec
from tfmill.store.plan import LeftOut

_BACKGROUND = "background"
_FOREGROUND = "foreground"
_MOSTLY = 0.8  # of the pixels; objects seldom cover more
_VOC_VOID = mask_codec.COLOUR | 0xE0E0C0  # the colour of Pascal VOC's ignored pixels
_WHITES = (255, 65535)
_OBJECT_SAMPLE = 64  # masks
_MIN_WITHHELD = 3  # fewer masks may all be empty by chance
_NO_NAMES: Mapping[int, str] = MappingProxyType({})


@dataclass(frozen=True)
class MaskFileReader:
    """Reads an item's image with another reader, and its mask from the file `item.target`, or an empty one."""

    image_reader: ItemReader
    further: Mapping[str, Sequence[str]] = field(default_factory=dict)  # files that are merged into a target's mask

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        sample = self.image_reader(item, slices)
        if not item.target:
            return sample._replace(mask=np.zeros(sample.values.shape[:2], np.int32))
        try:
            return sample._replace(mask=self.read_mask(item).codes)
        except Unreadable as reason:
            raise Unreadable(f"its mask: {reason}") from reason

    def read_mask(self, item: Item) -> mask_codec.Mask:
        """Reads the mask alone. An empty one has a single pixel."""
        if not item.target:
            return mask_codec.Mask(np.zeros((1, 1), np.int32))
        mask = mask_codec.read(item.target)
        for other in map(mask_codec.read, self.further.get(item.target, ())):
            if other.codes.shape != mask.codes.shape:
                raise Unreadable("its files differ in size")
            mask = mask_codec.Mask(np.maximum(mask.codes, other.codes), mask.is_lossy or other.is_lossy)
        return mask


@dataclass(frozen=True)
class TargetAsMaskReader:
    """Reads a pair of images with another reader, and takes the target for a mask."""

    pair_reader: ItemReader

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        sample = self.pair_reader(item, slices)
        assert sample.target is not None
        return sample._replace(target=None, mask=mask_codec.of_pixels(sample.target))

    def read_mask(self, item: Item) -> mask_codec.Mask:
        """Reads the mask alone."""
        with files.Slices() as slices:
            return mask_codec.Mask(np.asarray(self(item, slices).mask))


@dataclass(frozen=True)
class StrayMarkingReader:
    """Reads an image and its mask with another reader, and marks these codes as `mask_codec.as_strays` does."""

    mask_reader: ItemReader
    strays: Sequence[int]

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        sample = self.mask_reader(item, slices)
        assert sample.mask is not None
        return sample._replace(mask=mask_codec.as_strays(sample.mask, self.strays))


def for_mask_files(
    scan: Scan,
    image_reader: ItemReader,
    names: Mapping[int, str] = _NO_NAMES,
    data: Data | None = None,
    tree: Tree | None = None,
    further: Mapping[str, Sequence[str]] | None = None,
) -> Scan:
    """Completes a scan whose items' targets are mask files with its reader, its classes and its legend.

    A held-out split whose masks are withheld is left out.

    Args:
        scan: The scan to complete. An item without a target has an empty mask, in which every pixel is 0.
        image_reader: Reads an item's image.
        names: The classes that the data states, in its own order: by id (a grey level or an index in a palette), or by
            `mask_codec.code_of` a colour. An empty name marks pixels to ignore. A class needs a mask that shows it.
        data: The recipe's `data` section.
        tree: The data set's files, if the items are among them. Without `names`, it is searched for `mask_names`.
        further: For a target, the other files that its mask is merged from.

    Raises:
        Ambiguous: If the masks' values or their orientation can be read in two ways.
        InputError: If the classes cannot be told from the masks.
    """
    data = data or Data()
    scan.reader = reader = MaskFileReader(image_reader, further or {})
    _LegendFinder(scan, reader.read_mask, data, tree).complete(names)
    if scan.items and image_reader is read_image:
        scan.reader = mask_orientation.fitting_reader(scan.items, scan.reader, data)
        _heed(scan, "mask_orientation")
    return scan


def for_pairs(scan: Scan, data: Data | None = None) -> Scan:
    """Returns a scan of masks for one whose reader gives pairs of images, as `for_mask_files` would."""
    reader = TargetAsMaskReader(scan.reader)
    masks = dataclasses.replace(scan, annotation=Annotation.MASK, reader=reader)
    _LegendFinder(masks, reader.read_mask, data or Data(), None).complete(_NO_NAMES)
    return masks


def _heed(scan: Scan, key: str) -> None:
    if scan.heeded is not None:
        scan.heeded = (*scan.heeded, key)


class _LegendFinder:
    """Reads all masks of a scan, and writes what they say into it."""

    def __init__(self, scan: Scan, read_mask: Callable[[Item], mask_codec.Mask], data: Data, tree: Tree | None) -> None:
        self._scan = scan
        self._read_mask = read_mask
        self._data = data
        self._tree = tree
        self._histogram = Histogram()

    def complete(self, names: Mapping[int, str]) -> None:
        scan = self._scan
        by_split = self._read_all()
        for split, histogram in by_split.items():
            if split in ("eval", "test") and "train" in by_split and _are_withheld(histogram, by_split["train"]):
                self._leave_out_split(split)
            else:
                self._histogram.add(histogram)
        if not self._histogram.pixels:  # the conversion will say why
            scan.legend = {0: _BACKGROUND}
        elif self._data.mask_values == "objects":
            scan.legend = self._legend_of_objects()
        else:
            scan.legend = self._legend_of_classes(names)
        scan.classes = list(dict.fromkeys(filter(None, scan.legend.values())))
        _heed(scan, "mask_values")
        self._warn_if_inverted()

    def _warn_if_inverted(self) -> None:
        pixels = self._histogram.pixels
        fraction = 1 - pixels[0] / max(pixels.total(), 1)
        if (
            self._scan.classes == [_BACKGROUND, _FOREGROUND]
            and pixels[0]
            and fraction > _MOSTLY
            and not self._data.rename
        ):
            self._scan.notes.append(
                f"Black is the class background, and covers only {1 - fraction:.0%} of the masks. If the objects are "
                "black, name the classes with data.rename.background and data.rename.foreground."
            )

    def _read_all(self) -> dict[str, Histogram]:
        items = self._scan.items
        is_remote = bool(items) and files.is_remote(items[0].file)
        count = buckets.REQUESTS if is_remote else min(8, len(os.sched_getaffinity(0)))
        by_split: dict[str, Histogram] = defaultdict(Histogram)
        with ThreadPoolExecutor(count) as pool, events.listener().progress("Reading masks", len(items)) as advance:
            for item, histogram in zip(items, threads.bounded_map(pool, self._count, items, count), strict=True):
                by_split[item.split].add(histogram)
                advance(1)
        return by_split

    def _count(self, item: Item) -> Histogram:
        name = self._name_in_tree(item.target) if self._tree else f"the mask of {item.source}"
        with threads.DECODING_BUDGET.sharing():
            try:
                return Histogram.of(self._read_mask(item), name)
            except Unreadable:  # the conversion will report it
                return Histogram()

    def _name_in_tree(self, file: str) -> str:
        assert self._tree is not None
        return file.removeprefix(self._tree.file(""))

    def _leave_out_split(self, split: str) -> None:
        scan = self._scan
        reason = f"the {split} split's masks are blank or placeholders, as when labels are withheld"
        withheld = [item for item in scan.items if item.split == split]
        if self._tree:
            names = [self._name_in_tree(file) for item in withheld for file in (item.file, item.target) if file]
            scan.unused |= dict.fromkeys(names, reason)
        else:
            scan.parts_left_out.append(LeftOut(path=withheld[0].source, files=0, reason=reason))
        kept = [item for item in scan.items if item.split != split]
        split_of = splits.split_by_role(item.split for item in kept)
        scan.items = [item._replace(split=split_of[item.split]) for item in kept]

    def _legend_of_objects(self) -> dict[int, str]:
        histogram = self._histogram
        is_soft = histogram.lossy_example or 2 * len(histogram.shades()) >= len(histogram.pixels)
        codes = self._codes_under_soft_edges() if is_soft else sorted(histogram.pixels)
        order = self._counting_order(codes)
        background = self._background(codes)
        self._scan.labels_from += "; all objects are the foreground"
        legend = {background: _BACKGROUND} | dict.fromkeys(order, _FOREGROUND)
        return legend | {code: "" for code in codes if code not in legend}

    def _legend_of_classes(self, names: Mapping[int, str]) -> dict[int, str]:
        histogram = self._histogram
        may_be_objects = not (names or self._data.mask_values) and self._may_be_objects()
        is_soft = not may_be_objects and mask_values.has_soft_edges(histogram)
        codes = self._codes_under_soft_edges() if is_soft else sorted(histogram.pixels)
        names = names or self._names_from_files(codes)
        if may_be_objects and not names:
            if len(codes) > limits.MASK_CLASSES + 1:
                return self._legend_of_objects()
            raise self._objects_question()
        self._check_count(codes)
        stated = self._stated_keys(codes, names)
        codes = self._without_strays(codes, stated, is_soft)
        unnamed = _unnamed_legend(codes, histogram)
        legend = {code: names[key] for code, key in stated.items()} | {
            code: name for code, name in unnamed.items() if code not in stated
        }
        # A recipe may have been written when the classes had no names.
        in_recipe = {*self._data.drop, *self._data.rename} - set(legend.values())
        legend |= {code: name for code, name in unnamed.items() if name in in_recipe}
        if stated:
            self._scan.aliases = {name: unnamed[code] for code, name in legend.items() if name and unnamed[code]}
        return legend

    def _codes_under_soft_edges(self) -> list[int]:
        histogram = self._histogram
        codes = mask_values.classes_under_soft_edges(histogram)
        codes += [code for code in histogram.pixels.keys() - set(codes) if _class_name(code) in self._data.rename]
        self._check_count(codes)
        is_one_class = self._data.mask_values == "objects" and len(codes) > 1
        if not is_one_class and mask_values.is_lost_in_noise(histogram, codes):
            example = (
                histogram.lossy_example or histogram.examples[min(histogram.pixels, key=histogram.core.__getitem__)]
            )
            raise InputError(
                f"The classes in {example} and the other masks cannot be told from JPEG noise or smoothed edges. "
                "Export the masks again: as PNG, and resized by nearest neighbour if at all. If they mark only one "
                "class, set data.mask_values=objects."
            )
        self._scan.labels_from += "; soft edges go to the nearer class"
        return sorted(codes)

    def _check_count(self, codes: Sequence[int]) -> None:
        histogram = self._histogram
        if len(codes) > limits.MASK_CLASSES + 1 or not mask_values.cover_most_pixels(histogram, codes):
            raise InputError(
                f"The masks, such as that of {self._scan.items[0].source}, have {len(histogram.pixels):,} different "
                "values or more. A mask has one flat value or colour for each class, and at most "
                f"{limits.MASK_CLASSES} classes. If each value numbers an object, set data.mask_values=objects."
            )

    def _background(self, codes: Collection[int]) -> int:
        ids = _ids(codes, self._histogram)
        return next((code for code in codes if ids[code] == 0), max(codes, key=self._histogram.pixels.__getitem__))

    def _counting_order(self, codes: Collection[int]) -> list[int]:
        """Returns the codes of objects, the first object's first. White is void, if ids do not count up to it."""
        ids = _ids(codes, self._histogram)
        objects = set(codes) - {self._background(codes), _VOC_VOID}
        id_set = {ids[code] for code in objects}
        if {1, 2} <= id_set:
            objects -= {code for code in objects if ids[code] in _WHITES and ids[code] - 1 not in id_set}
        if any(ids[code] >= mask_codec.COLOUR for code in objects):
            return sorted(objects, key=lambda code: (-self._histogram.masks[code], code))
        return sorted(objects, key=ids.__getitem__)

    def _may_be_objects(self) -> bool:
        if not mask_values.may_number_objects(self._histogram):
            return False
        sample = []
        items = {item.source: item for item in self._scan.items}
        for source in image_stats.stable_sample(items, _OBJECT_SAMPLE):
            try:
                sample.append(mask_values.pieces(self._read_mask(items[source]).codes))
            except Unreadable:
                continue
        return mask_values.number_objects(self._histogram, sample, self._counting_order(self._histogram.pixels))

    def _objects_question(self) -> Ambiguous:
        order = self._counting_order(self._histogram.pixels)
        return Ambiguous(
            f"The masks have {len(order)} values besides the background, and each marks one object in a mask. "
            "Do they number the objects, or are they classes?",
            [
                Reading("numbered objects, to be learned as one class", {"data.mask_values": "objects"}),
                Reading("a class for each value", {"data.mask_values": "classes"}),
            ],
            [self._describe(code) for code in dict.fromkeys([*order[:3], order[-1]])],
        )

    def _describe(self, code: int) -> str:
        histogram = self._histogram
        name = _class_name(_ids(histogram.pixels, histogram)[code] if code in histogram.pixels else code)
        count = histogram.masks_with_core[code] or histogram.masks[code]
        return f"{name} in {count:,} of {histogram.mask_count:,} masks, such as {histogram.examples.get(code)}"

    def _names_from_files(self, codes: Sequence[int]) -> dict[int, str]:
        if not self._tree:
            return {}
        ids = _ids(codes, self._histogram)
        fitting = {}
        for file, names in mask_names.find(self._tree, self._data).items():
            colours = self._stated_colours(codes, names.by_colour)
            pixels = {colours.get(code, code): self._histogram.pixels[code] for code in codes}
            if fitted := names.fitting(pixels, {colours.get(code, code): ids[code] for code in codes}):
                fitting[file] = fitted
            else:
                self._scan.unused[file] = "its names do not fit the masks' values; data.rename can name those"
        if fitting:
            self._scan.used.update(fitting)
            self._scan.labels_from += f"; {next(iter(fitting))} names the classes"
            _heed(self._scan, "encoding")
        return mask_names.merged(fitting, self._tree)

    def _stated_colours(self, codes: Sequence[int], names: Mapping[int, str]) -> dict[int, int]:
        """Returns the colour in `names` of each code that has one. Compression may have moved it a little."""
        if max(names, default=0) < mask_codec.COLOUR:
            return {}
        if not self._histogram.lossy_example:
            return {code: code for code in codes if code in names}
        colours = list(names)
        distances = zip(codes, mask_codec.distances(codes, colours), strict=True)
        return {code: colours[row.argmin()] for code, row in distances if row.min() < mask_codec.CLASS_DISTANCE / 2}

    def _stated_keys(self, codes: Sequence[int], names: Mapping[int, str]) -> dict[int, int]:
        """Returns the key in `names` of each code that has one, in the order of `names`."""
        indices = dict(self._histogram.palette_indices)
        keys = {code: indices.get(code, code) for code in codes} | self._stated_colours(codes, names)
        places = {key: place for place, key in enumerate(names)}
        stated = [code for code, key in keys.items() if key in names]
        return {code: keys[code] for code in sorted(stated, key=lambda code: places[keys[code]])}

    def _without_strays(self, codes: list[int], stated: Collection[int], is_soft: bool) -> list[int]:
        """Only a code that would be a class of its own, and that neither the data nor the recipe names, is a stray."""
        data = self._data
        legend = _unnamed_legend(codes, self._histogram)
        names = list(legend.values())
        own_names = {name for name in names if names.count(name) == 1} - {"", *data.drop, *data.rename}
        candidates = [code for code, name in legend.items() if code and name in own_names and code not in stated]
        strays = mask_values.strays(self._histogram, codes, candidates, is_soft)
        doubtful = [*strays.in_one_mask, *strays.on_edges]
        if doubtful and not data.mask_values:
            finding = "Only one mask has" if strays.in_one_mask else "Only the edges between other values have"
            values = short_list([legend[code] for code in strays.in_one_mask or doubtful])
            raise Ambiguous(
                f"{finding} the value {values}. Is that a class?",
                [
                    Reading("no class, so that its pixels are ignored", {"data.mask_values": "usual"}),
                    Reading("a class", {"data.mask_values": "classes"}),
                ],
                [self._describe(code) for code in doubtful[:5]],
            )
        ignored = strays.specks + (doubtful if data.mask_values == "usual" else [])
        if ignored:
            self._scan.reader = StrayMarkingReader(self._scan.reader, ignored)
            described = short_list([self._describe(code) for code in ignored], 3)
            advice = "To learn one, name it in data.rename."
            self._scan.notes.append(f"These stray values do not become classes: {described}. {advice}")
        return [code for code in codes if code not in (*ignored, *strays.near_misses)]


def _are_withheld(held_out: Histogram, training: Histogram) -> bool:
    """They are if they are all blank, or all the same, or lack the values of most pixels in training."""
    if held_out.mask_count < _MIN_WITHHELD or len(training.digests) < 2:
        return False
    shared_pixels = sum(training.pixels[code] for code in held_out.pixels)
    return len(held_out.pixels) == 1 or len(held_out.digests) == 1 or 5 * shared_pixels < training.pixels.total()


def _unnamed_legend(codes: Sequence[int], histogram: Histogram) -> dict[int, str]:
    """Returns each code's class, in the order of the classes' ids. Ignored codes come last, with an empty name."""
    if set(codes) <= {0, 1, *_WHITES} and not histogram.has_white_and_more:  # some tools write 1, and others white
        return {0: _BACKGROUND} | {code: _FOREGROUND for code in codes if code}
    ids = _ids(codes, histogram)
    # White marks ignored pixels only among class ids. Among grey levels, it is a class like any other.
    are_class_ids = bool(_shared_palette(codes, histogram)) or 1 in np.diff([c for c in codes if c not in _WHITES])
    ignored = {code for code in codes if code == _VOC_VOID or (are_class_ids and ids[code] in _WHITES)}
    ordered = sorted(set(codes) - ignored, key=ids.__getitem__)
    if len(ordered) == 2 and ordered[0] == 0:
        names = [_BACKGROUND, _FOREGROUND]
    else:
        names = [_class_name(ids[code]) for code in ordered]
    return dict(zip(ordered, names, strict=True)) | dict.fromkeys(sorted(ignored), "")


def _ids(codes: Collection[int], histogram: Histogram) -> dict[int, int]:
    palette = _shared_palette(codes, histogram)
    return {code: palette.get(code, code) for code in codes}


def _shared_palette(codes: Collection[int], histogram: Histogram) -> dict[int, int]:
    """Returns each code's index in the masks' palette, or nothing unless they all agree on one."""
    indices = dict(histogram.palette_indices)
    is_one_to_one = len(indices) == len(histogram.palette_indices) == len(set(indices.values()))
    return indices if is_one_to_one and indices.keys() >= set(codes) else {}


def _class_name(code: int) -> str:
    return f"#{code - mask_codec.COLOUR:06x}" if code >= mask_codec.COLOUR else str(code)
