"""Files and folders that operating systems and tools leave among the data. They are neither read nor reported."""

import re

_FILE_OR_FOLDER = (
    r"\._.*|~\$.*|__macosx|__pycache__|@eadir|\$recycle\.bin|system volume information|lost\+found"
    r"|\.(git|svn|hg|dvc|ipynb_checkpoints|idea|vscode|venv|tox|\w*cache|thumbnails|trash(es|-\d+)?|appledouble"
    r"|spotlight-v100|fseventsd|temporaryitems|stfolder|snapshot|converting)"
)
_FOLDER = re.compile(_FILE_OR_FOLDER, re.IGNORECASE | re.DOTALL)
_FILE = re.compile(
    rf"{_FILE_OR_FOLDER}|_success|(eh)?thumbs\.db|desktop\.ini|icon\r|.*:zone\.identifier|.*\.(toml|py|ipynb|md)"
    r"|(readme|licen[cs]e|copying)|(readme|licen[cs]e|copying|citation)(\.\w+)*\.(txt|html?|rst|pdf|cff)"
    r"|\.(?!.*\.(png|jpe?g|bmp|gif|webp|tiff?|heic|wav|flac|ogg|mp3|csv|tsv|jsonl|xlsx|zip|tfrecord)$).*",
    re.IGNORECASE | re.DOTALL,
)


def matches_folder(name: str) -> bool:
    """Returns whether a folder of this name is ignored, with everything in it."""
    return bool(_FOLDER.fullmatch(name))


def matches_file(name: str) -> bool:
    """Returns whether a file of this name is ignored. A hidden file is, unless it has the suffix of data."""
    return bool(_FILE.fullmatch(name))


def matches_path(path: str) -> bool:
    """Returns whether the file at this relative path is ignored, or lies in an ignored folder."""
    *folders, name = path.split("/")
    return matches_file(name) or any(map(matches_folder, folders))
