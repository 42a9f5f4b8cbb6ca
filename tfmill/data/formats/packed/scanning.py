"""Makes a scan of packed examples: their splits, their items, and the readers of those."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from tfmill.base import InputError, counted, text
from tfmill.data.formats import mask_legend, pairs, splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import IMAGE, Columns, Data, Item, Sample, Scan, Tree, read_image
from tfmill.data.formats.heuristics import image_stats
from tfmill.data.formats.packed import labels, objects, shards
from tfmill.data.formats.packed.fields import Fields, is_mask_title
from tfmill.data.formats.packed.shards import Blob, Example, Shard
from tfmill.data.formats.tables.sheet import as_cell
from tfmill.io import files
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec
from tfmill.store.plan import LeftOut

_MAX_CELL_CHARACTERS = 256
_HAS_TARGET = "target"  # stands in for a label that is an image


class _Pair(NamedTuple):
    item: Item
    target: Blob


def scan(read: Sequence[Shard], tree: Tree, data: Data, scratch: Path, noun: str) -> Scan:
    """Lists the examples in shards.

    Args:
        read: The shards.
        tree: The data set's files.
        data: The recipe's `data` section.
        scratch: A folder for unpacked copies.
        noun: What the format calls a field.

    Raises:
        InputError: If the input or the label is missing, or more than one field could be it.
    """
    result = Scan(Annotation.CLASS, [], read_embedded_image, heeded=("input", "label", "encoding", "minus_one"))
    fields = Fields(_assign_roles(read, result), tree.shown, noun)
    input_title = fields.choose_input(data)
    label_title = fields.choose_label(input_title, data)
    result.input = fields.media[input_title]
    result.reader = read_embedded_image if result.input == IMAGE else read_embedded_audio
    result.labels_from = f"the {noun} {label_title}, for the input in {input_title}"
    result.guessed = {"data.label": label_title}
    result.used |= {shard.name for shard in fields.shards}

    targets = fields.blobs(label_title) if label_title in fields.media else []
    if targets:
        cells = [_HAS_TARGET if target else "" for target in targets]
    elif label_title in fields.boxes:
        cells = labels.read_boxes(fields, label_title, fields.blobs(input_title), tree.shown, data, result)
        result.heeded = (*(result.heeded or ()), "box_format")
    else:
        cells = labels.read(fields, label_title, tree, data, result)
    if not any(cells):
        raise InputError(f"None of the examples in {tree.shown} has a label in {label_title}.")
    _leave_out_unlabelled(fields, cells, label_title, result)
    items = _items(fields, cells, input_title, label_title, result)
    if not targets:
        result.items = list(items.values())
        return result
    found = [_Pair(item, target) for row, item in items.items() if (target := targets[row])]
    folder = scratch / f"pairs-{xxhash.xxh3_64_hexdigest(ascii((input_title, label_title)).encode())}"
    result.items = _unpacked_pairs(found, folder)
    return _as_masks_or_targets(result, label_title, data)


def read_embedded_image(item: Item, slices: files.Slices) -> Sample:
    """Decodes the image file that is the item's range of bytes."""
    return Sample(*image_codec.decode(Blob(item.file, item.offset, item.length).read(slices), item.decoding))


def read_embedded_audio(item: Item, slices: files.Slices) -> Sample:
    """Decodes the audio file that is the item's range of bytes."""
    clip = audio_codec.decode(Blob(item.file, item.offset, item.length).read(slices))
    return Sample(clip.waveform, clip.format, rate=clip.rate)


def _assign_roles(read: Sequence[Shard], result: Scan) -> list[Shard]:
    """Gives the examples their roles, and returns the shards that belong to a split."""
    roles = shards.roles_of([shard.name for shard in read])
    examples = [example for shard in read for example in shard.examples]
    if "train" in roles.values():
        others = [name for name, role in roles.items() if not role]
        result.leave_out(others, "its split is not train, val or test; rename it to have it read")
        read = [shard for shard in read if roles[shard.name]]
    if len({roles[shard.name] for shard in read}) > 1:
        result.splits_from = "the shards' names"
        for shard in read:
            for example in shard.examples:
                example.role = roles[shard.name]
        return list(read)
    stated = [_stated_role(example) for example in examples]
    result.splits_from = "each example's split" if all(stated) else "the folders in the shards"
    if all(stated):
        for example, role in zip(examples, stated, strict=True):
            example.role = role
    if len({example.role for example in examples}) == 1:  # a lone shard of a test set is all the data
        for example in examples:
            example.role = ""
    return list(read)


def _stated_role(example: Example) -> str:
    return splits.role(as_cell(example.values.get("split") or example.values.get("Split")))


def _leave_out_unlabelled(fields: Fields, cells: Sequence[str], title: str, result: Scan) -> None:
    counts: Counter[str] = Counter()
    for shard, example, cell in zip(fields.shard_of, fields.examples, cells, strict=True):
        if not cell and example.problem:
            result.skipped.append((example.source, example.problem))
        elif not cell:
            counts[shard.name] += 1
    for shard in fields.shards:
        if count := counts[shard.name]:
            reason = f"{counted(count, 'examples have')} no label in {title}"
            is_whole_shard = count == len(shard.examples)
            result.parts_left_out.append(
                LeftOut(path=text.normalize_name(shard.name), files=int(is_whole_shard), reason=reason)
            )


def _items(fields: Fields, cells: Sequence[str], input_title: str, label_title: str, result: Scan) -> dict[int, Item]:
    """Returns the item of each example that has an input and a label, by the example's number."""
    inputs = fields.blobs(input_title)
    rows = [row for row, cell in enumerate(cells) if cell]
    result.skipped += [(fields.examples[row].source, f"it has no {input_title}") for row in rows if not inputs[row]]
    split_of = splits.split_by_role(fields.examples[row].role for row in rows)
    extra_titles = [title for title in fields.titles if title != label_title]
    extra_titles = [title for title in extra_titles if not any(objects.belongs_to(title, box) for box in fields.boxes)]
    items = {}
    for row in rows:
        example = fields.examples[row]
        if blob := inputs[row]:
            columns = _columns(example.values, extra_titles, fields.shard_of[row])
            items[row] = Item(example.source, split_of[example.role], cells[row], *blob, columns=columns)
    return items


def _columns(values: dict[str, Any], titles: Sequence[str], shard: Shard) -> Columns:
    """Returns what else an example says in a word or a number."""
    columns = []
    for title in titles:
        value = values.get(title)
        if isinstance(value, list):
            continue
        names = shard.class_names.get(title, [])
        cell = names[value] if isinstance(value, int) and 0 <= value < len(names) else as_cell(value)
        if 0 < len(cell) <= _MAX_CELL_CHARACTERS:
            columns.append((title, cell))
    return tuple(columns)


def _unpacked_pairs(found: Sequence[_Pair], folder: Path) -> list[Item]:
    """Writes each image and its target to files of their own, so that all rules for masks and pairs apply to them."""
    folder.mkdir(parents=True, exist_ok=True)

    def as_file(blob: Blob, name: str) -> str:
        if not blob.length:
            return blob.file
        with files.Slices() as slices:
            (folder / name).write_bytes(blob.read(slices))
        return str(folder / name)

    def unpack(number: int) -> Item:
        item, target = found[number]
        image_file = as_file(Blob(item.file, item.offset, item.length), f"{number}.input")
        return item._replace(label="", file=image_file, offset=0, length=0, target=as_file(target, f"{number}.target"))

    return list(files.map_concurrently(unpack, range(len(found)), folder))


def _as_masks_or_targets(result: Scan, title: str, data: Data) -> Scan:
    if wanted(data) in (Annotation.MASK, Annotation.IMAGE):
        are_masks = wanted(data) == Annotation.MASK
    elif is_mask_title(title):
        are_masks = True
    else:
        step = max(1, len(result.items) // image_stats.SAMPLE_SIZE)
        sample = [(item.file, item.target) for item in result.items[::step][: image_stats.SAMPLE_SIZE]]
        are_masks = image_stats.are_targets_masks(image_stats.of_pairs(sample, image_stats.of_file))
    if are_masks:
        result.annotation = Annotation.MASK
        return mask_legend.for_mask_files(result, read_image, data=data)
    result.annotation = Annotation.IMAGE
    result.reader = pairs.read_pair
    return result
