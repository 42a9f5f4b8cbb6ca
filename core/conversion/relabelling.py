"""`data.drop` and `data.rename`, which apply to the data's classes and to those of the models before."""

from collections import Counter

from tfmill.core.base import InputError, nearest
from tfmill.core.formats.plan import LeftOut
from tfmill.core.recipe.settings import Data
from tfmill.core.sources import tag_lists
from tfmill.core.sources.base import Scan
from tfmill.core.tasks.layout import Layout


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


def _names(scan: Scan, label: str) -> list[str]:
    return tag_lists.unpacked(label) if scan.task == "tagging" else [label]


def idle(data: Data, found: list[str], layout: Layout, serving: Layout | None) -> list[str]:
    """Warnings for the names that neither the data nor the serving model has."""
    keys = dict.fromkeys(data.drop, "data.drop") | dict.fromkeys(data.rename, "data.rename")
    if keys and layout.names() is None:
        raise InputError(f"data.drop and data.rename name classes, and this data has none: {layout.describe()}.")
    known = {*found, *((serving and serving.names()) or ())}
    return [
        f"{key} names {name}, which is no class of the data or the serving model.{nearest(name, layout.names() or ())}"
        for name, key in keys.items()
        if name not in known
    ]
