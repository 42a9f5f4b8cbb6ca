"""Gives every file a fate: used, skipped as unreadable, or left out with a reason. Litter is not in the tree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from tfmill.base import text
from tfmill.data.formats import litter
from tfmill.data.formats.base import Scan, Tree
from tfmill.io import archives
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec
from tfmill.store.plan import LeftOut

_LISTED = 100  # files of one folder and one reason, from which the folder stands for them


def left_out(tree: Tree, scan: Scan, source: str) -> list[LeftOut]:
    """All that the scan does not account for, whether or not its source said why."""
    start = len(tree.root) + 1
    read = {item.file for item in scan.items} | {item.target for item in scan.items}
    unread = set(tree.names) - scan.used - {file[start:] for file in read if file.startswith(tree.root)}
    if unread:  # a source that reads copies is known by its items' names
        named = [*(item.source for item in scan.items), *(name for name, _ in scan.skipped)]
        known = {*named, *(name.rpartition("#")[0] for name in named)}
        unread = {name for name in unread if text.clean(name) not in known}
    reasons = {name: scan.unused.get(name) or _why(name, source) for name in sorted(unread)}
    reasons |= dict.fromkeys(tree.hidden, "a name that begins with a dot is hidden; rename it to have it read")
    return [*_by_folder(reasons, [*tree.names, *tree.hidden]), *scan.parts_left_out]


def _why(name: str, source: str) -> str:
    if name.lower().endswith(litter.TABLES):
        return "it names none of the files, or has no labels or splits for them"
    if name.lower().endswith(archives.SUFFIXES):
        return "an archive among other files is not unpacked"
    if image_codec.suffix(name) in image_codec.SUFFIXES or audio_codec.is_named_like_one(name):
        return f"the data was read as {source}, which data.format can change"
    return "not a kind of file that this layout holds"


def _by_folder(reasons: Mapping[str, str], everything: list[str]) -> Iterator[LeftOut]:
    """The highest folder whose files are all left out for one reason stands for them."""
    if not reasons:
        return
    sizes = Counter(folder for name in everything for folder in _above(name))
    alike = Counter((folder, reason) for name, reason in reasons.items() for folder in _above(name))
    groups = defaultdict(list)
    for name, reason in reasons.items():
        whole = next((folder for folder in _above(name) if alike[folder, reason] == sizes[folder]), "")
        groups[whole or name[: name.rfind("/") + 1], bool(whole), reason].append(name)
    for (folder, is_whole, reason), names in groups.items():
        if len(names) > (1 if is_whole else _LISTED):
            yield LeftOut(path=text.clean(folder) or "./", files=len(names), reason=reason)
        else:
            yield from (LeftOut(path=text.clean(name), files=1, reason=reason) for name in names)


def _above(name: str) -> Iterator[str]:
    at = 0
    while at := name.find("/", at) + 1:
        yield name[:at]
