"""Accounts for every file in a tree: it is used, skipped as unreadable, or left out with a reason."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from tfmill.base import text
from tfmill.data.formats import file_names
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Scan, Tree
from tfmill.io import archives
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec
from tfmill.store.plan import LeftOut

_MAX_LISTED = 100  # above this many files of one folder and one reason, the folder is listed in their place


def left_out(tree: Tree, scan: Scan, format_name: str) -> list[LeftOut]:
    """Lists everything that the scan neither uses nor skips, with the source's reason or else a general one."""
    reasons = {}
    for name in sorted(_unread_names(tree, scan)):
        reasons[name] = scan.unused.get(name) or _default_reason(name, format_name, scan)
    reasons |= dict.fromkeys(tree.hidden, "a name that begins with a dot is hidden; rename it to have it read")
    return [*_summarize_by_folder(reasons, [*tree.names, *tree.hidden]), *scan.parts_left_out]


def _unread_names(tree: Tree, scan: Scan) -> set[str]:
    read_files = {item.file for item in scan.items} | {item.target for item in scan.items}
    prefix_length = len(tree.root) + 1
    read_names = {file[prefix_length:] for file in read_files if file.startswith(tree.root)}
    unread = set(tree.names) - scan.used - read_names
    if not unread:
        return unread
    # A source that reads unpacked copies is known by its items' names, which are FILE or FILE#ROW.
    example_names = {item.source for item in scan.items} | {name for name, _ in scan.skipped}
    accounted_for = example_names | {name.rpartition("#")[0] for name in example_names}
    return {name for name in unread if text.normalize_name(name) not in accounted_for}


def _default_reason(name: str, format_name: str, scan: Scan) -> str:
    if file_names.is_table(name) and scan.annotation == Annotation.BOXES and format_name != "boxes":
        return f"the boxes and splits were read as {format_name}; data.format=boxes reads a table of them instead"
    if file_names.is_table(name):
        return "it names none of the files, or has no labels or splits for them"
    if name.lower().endswith(archives.SUFFIXES):
        return "an archive among other files is not unpacked"
    if image_codec.suffix(name) in image_codec.SUFFIXES or audio_codec.has_audio_suffix(name):
        return f"the data was read as {format_name}, which data.format can change"
    return "not a kind of file that this layout holds"


def _summarize_by_folder(reasons: Mapping[str, str], all_names: list[str]) -> Iterator[LeftOut]:
    """The highest folder whose files are all left out for one reason is listed in their place."""
    if not reasons:
        return
    file_counts = Counter(folder for name in all_names for folder in _ancestors(name))
    reason_counts = Counter((folder, reason) for name, reason in reasons.items() for folder in _ancestors(name))
    groups = defaultdict(list)
    for name, reason in reasons.items():
        whole_folders = [folder for folder in _ancestors(name) if reason_counts[folder, reason] == file_counts[folder]]
        folder = whole_folders[0] if whole_folders else name[: name.rfind("/") + 1]
        groups[folder, bool(whole_folders), reason].append(name)
    for (folder, is_whole, reason), names in groups.items():
        max_listed = 1 if is_whole else _MAX_LISTED
        if len(names) > max_listed:
            yield LeftOut(path=text.normalize_name(folder) or "./", files=len(names), reason=reason)
        else:
            for name in names:
                yield LeftOut(path=text.normalize_name(name), files=1, reason=reason)


def _ancestors(name: str) -> Iterator[str]:
    """Yields `a/` and `a/b/` for `a/b/c.png`."""
    path = ""
    for folder in file_names.folders_of(name):
        path += f"{folder}/"
        yield path
