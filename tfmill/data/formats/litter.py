"""What operating systems and tools leave among the data, and what else a name says about a file."""

import re

TEXT_TABLES = (".csv", ".tsv", ".txt")
JSON_TABLES = (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (*TEXT_TABLES, *JSON_TABLES, *WORKBOOKS, ".parquet")

_EITHER = (
    r"\._.*|~\$.*|__macosx|__pycache__|@eadir|\$recycle\.bin|system volume information|lost\+found"
    r"|\.(git|svn|hg|dvc|ipynb_checkpoints|idea|vscode|venv|tox|\w*cache|thumbnails|trash(es|-\d+)?|appledouble"
    r"|spotlight-v100|fseventsd|temporaryitems|stfolder|snapshot|converting)"
)
_FOLDERS = re.compile(_EITHER, re.IGNORECASE | re.DOTALL)
_FILES = re.compile(
    rf"{_EITHER}|_success|(eh)?thumbs\.db|desktop\.ini|icon\r|.*:zone\.identifier|.*\.(toml|py|ipynb|md)"
    r"|(readme|licen[cs]e|copying)|(readme|licen[cs]e|copying|citation)(\.\w+)*\.(txt|html?|rst|pdf|cff)"
    r"|\.(?!.*\.(png|jpe?g|bmp|gif|webp|tiff?|heic|wav|flac|ogg|mp3|csv|tsv|jsonl|xlsx|zip|tfrecord)$).*",
    re.IGNORECASE | re.DOTALL,
)


def is_folder(name: str) -> bool:
    return bool(_FOLDERS.fullmatch(name))


def is_file(name: str) -> bool:
    """A hidden file is litter, unless it is named like data."""
    return bool(_FILES.fullmatch(name))


def is_on_path(path: str) -> bool:
    *folders, name = path.split("/")
    return is_file(name) or any(map(is_folder, folders))
