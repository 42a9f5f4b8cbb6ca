"""`data.drop` and `data.rename`, which apply to the data's classes and to those of the earlier models."""

from collections import Counter, defaultdict
from collections.abc import Collection

from tfmill.base import InputError, did_you_mean
from tfmill.config.settings import Data
from tfmill.data.formats import boxes, tag_lists
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Item, Scan
from tfmill.data.record_spec import AnySpec
from tfmill.store.plan import LeftOut

_NOISE_FOLDER = "_background_noise_"  # Speech Commands keeps it beside the words


def apply(scan: Scan, data: Data, data_name: str, served: AnySpec | None = None) -> list[LeftOut]:
    """Drops and renames the scan's classes in place, and returns the examples that this leaves out.

    Args:
        scan: The items, with their labels.
        data: The recipe's `data` settings.
        data_name: What messages call the data.
        served: The spec of the served model or of the earlier spans.

    Raises:
        InputError: No example is left.
    """
    is_noise_settled = _NOISE_FOLDER in {*data.drop, *data.rename, *class_names_of(served)}
    left_out = [] if is_noise_settled else _leave_out_noise(scan)
    return left_out + _drop_and_rename(scan, data, data_name)


def _leave_out_noise(scan: Scan) -> list[LeftOut]:
    if scan.annotation != Annotation.CLASS:
        return []
    words = [item for item in scan.items if item.label != _NOISE_FOLDER]
    count = len(scan.items) - len(words)
    if not count or not words:
        return []
    scan.items = words
    scan.classes = [name for name in scan.classes if name != _NOISE_FOLDER]
    reason = f"noise to mix into clips is no class; to make it one, set data.rename.{_NOISE_FOLDER}=noise"
    return [LeftOut(path=f"{_NOISE_FOLDER}/", files=count, reason=reason)]


def _drop_and_rename(scan: Scan, data: Data, data_name: str) -> list[LeftOut]:
    if not data.drop and not data.rename:
        return []
    class_names = {name for item in scan.items for name in _class_names(scan, item.label)}
    class_names.update(scan.legend.values())
    scan.relabelled = sorted({*scan.relabelled, *class_names} & {*data.drop, *data.rename})

    dropped = Counter[str]()
    if scan.annotation == Annotation.TAGS:
        scan.items = [_with_remaining_tags(item, data) for item in scan.items]
    elif scan.annotation == Annotation.BOXES:
        scan.items = [_with_remaining_boxes(item, data) for item in scan.items]
    elif not scan.legend:  # a mask's classes are dropped and renamed by its target
        dropped.update(item.label for item in scan.items if item.label in data.drop)
        new_names = ((item, data.class_name(item.label)) for item in scan.items)
        scan.items = [item._replace(label=name) for item, name in new_names if name is not None]
    remaining_classes = filter(None, map(data.class_name, scan.classes))
    scan.classes = list(dict.fromkeys(remaining_classes))
    if not scan.items:
        raise InputError(f"data.drop leaves nothing of {data_name}. If that is a span, name it in data.exclude.")
    reason = "its class is named in data.drop"
    return [LeftOut(path=f"{name}/", files=count, reason=reason) for name, count in sorted(dropped.items())]


def refuse_case_variants(scan: Scan, served: AnySpec | None) -> None:
    """Raises `InputError` for new classes that differ only in their letter case.

    Cat and cat are mostly one class that was typed twice, and sometimes two. A and a are two letters.
    """
    if scan.annotation not in (Annotation.CLASS, Annotation.TAGS, Annotation.BOXES):
        return
    training_labels = {item.label for item in scan.items if item.split in ("", "train")}
    spellings = defaultdict(list)
    for name in sorted({name for label in training_labels for name in _class_names(scan, label)}):
        spellings[name.casefold()].append(name)
    served_names = class_names_of(served)
    for first, *others in spellings.values():
        if others and len(first) > 1 and not served_names.issuperset([first, *others]):
            raise InputError(
                f"The classes {first} and {others[0]} differ only in their letter case. If they are one class, set "
                f"data.rename.{first}={others[0]}. If they are two, give one of them another name in the same way."
            )


def unused_name_warnings(
    data: Data, relabelled: Collection[str], spec: AnySpec, served: AnySpec | None, applied_before: Collection[str]
) -> list[str]:
    """Warns of the names in `data.drop` and `data.rename` that neither the data nor the served model has.

    Args:
        data: The recipe's `data` settings.
        relabelled: The names that did match a class of the data.
        spec: The data's record spec.
        served: The served model's.
        applied_before: The names that the served model's recipe had, which have done their work.

    Raises:
        InputError: A name looks misspelt, or the task has no classes.
    """
    key_of_name = dict.fromkeys(data.drop, "data.drop") | dict.fromkeys(data.rename, "data.rename")
    if key_of_name and spec.class_names is None:
        raise InputError(f"data.drop and data.rename name classes, and this data has none: {spec.describe()}.")
    known_names = {*relabelled, *class_names_of(served)}
    candidates = [name for name in spec.class_names or () if name not in data.rename.values()]
    warnings = []
    for name, key in key_of_name.items():
        if name in known_names:
            continue
        warning = f"{key} names {name}, which is no class of the data or the serving model."
        hint = did_you_mean(name, candidates)
        if hint and name not in applied_before:
            raise InputError(f"{warning}{hint} If not, take it out.")
        warnings.append(warning)
    return warnings


def class_names_of(spec: AnySpec | None) -> set[str]:
    """Empty without a spec, or for a task without classes."""
    return set(spec.class_names or ()) if spec else set()


def _class_names(scan: Scan, label: str) -> list[str]:
    if scan.annotation == Annotation.BOXES:
        return [box.label for box in boxes.unpacked(label)]
    if scan.annotation != Annotation.TAGS:
        return [label]
    return [*tag_lists.unpacked(label), *tag_lists.unknown(label)]


def _with_remaining_boxes(item: Item, data: Data) -> Item:
    """The image stays, and the objects of a dropped class become background."""
    named = ((box, data.class_name(box.label)) for box in boxes.unpacked(item.label))
    return item._replace(label=boxes.packed(box._replace(label=name) for box, name in named if name))


def _with_remaining_tags(item: Item, data: Data) -> Item:
    """A multi-label example stays, even with no tag left. A merged tag is present if either was, or else unknown."""
    tags = filter(None, map(data.class_name, tag_lists.unpacked(item.label)))
    unknown = filter(None, map(data.class_name, tag_lists.unknown(item.label)))
    return item._replace(label=tag_lists.packed(tags, unknown))
