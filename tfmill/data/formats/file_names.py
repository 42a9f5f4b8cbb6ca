"""The parts of a file's name. A name is a path relative to the data set's root, with forward slashes."""

import itertools

TEXT_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (*TEXT_TABLE_SUFFIXES, *JSON_TABLE_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet")
ANNOTATION_SUFFIXES = (*TABLE_SUFFIXES, ".xml", ".yaml", ".yml", ".names", ".scp", ".fileids", ".transcription")


def is_table(name: str) -> bool:
    """Returns whether the name has the suffix of a table format."""
    return name.lower().endswith(TABLE_SUFFIXES)


def folder_of(name: str) -> str:
    """Returns `a/b` for `a/b/c.png`, and an empty string for a file in the root."""
    return name.rpartition("/")[0]


def folders_of(name: str) -> list[str]:
    """Returns `["a", "b"]` for `a/b/c.png`."""
    return name.split("/")[:-1]


def base_name(name: str) -> str:
    """Returns `c.png` for `a/b/c.png`."""
    return name.rpartition("/")[2]


def suffix_of(name: str) -> str:
    """Returns `.png` for `a/b/C.PNG`. The name must have a suffix."""
    return name[name.rfind(".") :].lower()


def without_suffix(base: str) -> str:
    """Returns `c` for `c.png`. A base name that has no suffix is returned as it is."""
    return base.rpartition(".")[0] or base


def stem(name: str) -> str:
    """Returns what an example shares with its sidecar files: `c` for `a/b/C.png`. It is empty without a suffix."""
    return base_name(name).rpartition(".")[0].casefold()


def folder_distance(first: str, second: str) -> int:
    """Counts the depths at which the folders of two files differ, including those that only one of them has."""
    return sum(a != b for a, b in itertools.zip_longest(folders_of(first), folders_of(second)))
