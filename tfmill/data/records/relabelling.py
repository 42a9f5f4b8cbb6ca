"""`data.drop` and `data.rename`, which apply to the data's classes and to those of the models before."""

from collections import Counter, defaultdict
from collections.abc import Collection

from tfmill.base import InputError, nearest
from tfmill.config.settings import Data
from tfmill.data.formats import tag_lists
from tfmill.data.formats.base import Scan
from tfmill.data.record_spec import AnySpec
from tfmill.store.plan import LeftOut


def apply(scan: Scan, data: Data, shown: str) -> list[LeftOut]:
    """Changes the scan, and returns what that leaves out."""
    if not data.drop and not data.rename:
        return []
    found = {*scan.legend.values(), *(name for item in scan.items for name in _names(scan, item.label))}
    scan.relabelled, dropped = sorted(found & {*data.drop, *data.rename}), Counter[str]()
    if scan.task == "tagging":  # an example stays, with the tags that it has left
        kept = (filter(None, map(data.class_name, _names(scan, item.label))) for item in scan.items)
        scan.items = [item._replace(label=tag_lists.packed(tags)) for item, tags in zip(scan.items, kept, strict=True)]
    elif not scan.legend:  # which its layout applies them to
        dropped.update(item.label for item in scan.items if item.label in data.drop)
        renamed = ((item, data.class_name(item.label)) for item in scan.items)
        scan.items = [item._replace(label=name) for item, name in renamed if name is not None]
    scan.classes = list(dict.fromkeys(filter(None, map(data.class_name, scan.classes))))
    if not scan.items:
        raise InputError(f"data.drop leaves nothing of {shown}. If that is a span, name it in data.exclude.")
    reason = "its class is named in data.drop"
    return [LeftOut(path=f"{name}/", files=count, reason=reason) for name, count in sorted(dropped.items())]


def refuse_twins(scan: Scan, serving: AnySpec | None) -> None:
    """Cat and cat are mostly one class that was typed twice, and sometimes two. A and a are two letters."""
    if scan.task not in ("classification", "tagging"):
        return
    trained = {item.label for item in scan.items if item.split in ("", "train")}
    known, spellings = set((serving and serving.class_names) or ()), defaultdict(list)
    for name in sorted({name for label in trained for name in _names(scan, label)}):
        spellings[name.casefold()].append(name)
    for first, *others in spellings.values():
        if others and len(first) > 1 and not known.issuperset([first, *others]):
            raise InputError(
                f"The classes {first} and {others[0]} differ only in their letter case. If they are one class, set "
                f"data.rename.{first}={others[0]}. If they are two, give one of them another name in the same way."
            )


def _names(scan: Scan, label: str) -> list[str]:
    return tag_lists.unpacked(label) if scan.task == "tagging" else [label]


def idle(data: Data, found: list[str], layout: AnySpec, serving: AnySpec | None, applied: Collection[str]) -> list[str]:
    """Warnings for the names that neither the data nor the serving model has. A misspelt one stops the run.

    `applied` are those that the serving model was made with, which have done their work.
    """
    keys = dict.fromkeys(data.drop, "data.drop") | dict.fromkeys(data.rename, "data.rename")
    if keys and layout.class_names is None:
        raise InputError(f"data.drop and data.rename name classes, and this data has none: {layout.describe()}.")
    known, warnings = {*found, *((serving and serving.class_names) or ())}, []
    others = [name for name in layout.class_names or () if name not in data.rename.values()]
    for name in (name for name in keys if name not in known):
        warnings.append(f"{keys[name]} names {name}, which is no class of the data or the serving model.")
        if name not in applied and (hint := nearest(name, others)):
            raise InputError(f"{warnings[-1]}{hint} If not, take it out.")
    return warnings
