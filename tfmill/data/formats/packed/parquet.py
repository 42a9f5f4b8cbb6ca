"""Parquet files with embedded images or audio, as Hugging Face's `datasets` writes them."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, counted
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import file_names, splits
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.packed import scanning, shards

_SUFFIX = ".parquet"
_PROBED_FILES = 8
_ALL_CONFIGS = "."


class Parquet:
    """The source for data.format=parquet. A Parquet file that only names files is a plain table, and is not claimed."""

    LOOKS_LIKE: ClassVar = "Parquet files with a column of embedded images or audio, as on Hugging Face"

    def claims(self, tree: Tree, data: Data) -> bool:
        names = documents.candidates(tree, _SUFFIX)
        if not names:
            return False
        from tfmill.data.formats.packed import parquet_files

        for name in names[:_PROBED_FILES]:
            try:
                layout = parquet_files.layout_of(tree, name)
            except InputError:  # the reader of whatever else is here reports it
                if data.format:
                    raise
                continue
            if not layout.media:
                continue
            if data.format:
                return True
            if parquet_files.names_loose_files(layout, tree):
                return False
            is_main_content = shards.outnumber_loose_files(layout.row_count * len(names), tree)
            return bool(tree.focus) or layout.has_only_paths or is_main_content
        return False

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        from tfmill.data.formats.packed import parquet_files

        packed = [name for name in documents.candidates(tree, _SUFFIX) if parquet_files.layout_of(tree, name).media]
        names, input_title = _choose_config(packed, tree, data)
        read = [parquet_files.read(tree, name, data, scratch) for name in names]
        scan = scanning.scan(read, tree, replace(data, input=input_title), scratch, noun="column")
        scan.used |= {name for name in tree.names if file_names.base_name(name) == "dataset_infos.json"}
        if tree.focus:
            scan.leave_out(
                documents.with_suffix(tree, _SUFFIX), "data.path names one file; name its folder to read all"
            )
        scan.leave_out(packed, "of another config, which data.input can choose")
        return scan


def _config_of(name: str) -> str:
    """Returns the shard's folder, without the parts that name a split, a partition or only a number."""
    folders = file_names.folders_of(name)
    return "/".join(folder for folder in folders if not splits.role(folder) and not re.search(r"=|^\d{1,3}$", folder))


def _choose_config(names: list[str], tree: Tree, data: Data) -> tuple[list[str], str | None]:
    """Returns the shards to read, and the input's column. data.input is COLUMN, CONFIG/ or CONFIG/COLUMN."""
    by_config = defaultdict(list)
    for name in names:
        by_config[_config_of(name)].append(name)
    by_config[_ALL_CONFIGS] = names
    config, slash, column = (data.input or "").rpartition("/")
    if slash and config in by_config:
        return by_config[config], column or None
    del by_config[_ALL_CONFIGS]

    roles = shards.roles_of(names)
    config_roles = {(_config_of(name), roles[name]) for name in names}
    if len(config_roles) == len(set(roles.values())):  # no split lies in two configs
        return names, data.input
    readings = [Reading(config or "the top folder", {"data.input": f"{config}/{column}"}) for config in by_config]
    readings.append(Reading("all of them together", {"data.input": f"{_ALL_CONFIGS}/{column}"}))
    seen = [f"{config}/: {counted(len(members), 'files')}" for config, members in by_config.items()]
    raise Ambiguous(f"{tree.shown} has several configs, each in a folder. Which is to be read?", readings, seen)
