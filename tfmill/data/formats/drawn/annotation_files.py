"""Recognizes annotation files by their first bytes, and parses those in JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

import pydantic

from tfmill.base import InputError, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.file_names import stem
from tfmill.io import files

M = TypeVar("M", bound=pydantic.BaseModel)

_HEAD_BYTES = 2**16
_MAX_PROBED = 50  # files whose first bytes are read to recognize a format


class Record(pydantic.BaseModel):
    """The base of what is parsed from JSON. An id or a name may be written as a number."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


def marked(tree: Tree, names: Sequence[str], first: re.Pattern[bytes], *others: re.Pattern[bytes]) -> list[str]:
    """Returns the files that have the first mark near their start, and the others anywhere.

    If none of the first few files has them, the rest are not opened.
    """

    def has_marks(name: str) -> bool:
        try:
            with files.open_binary(tree.file(name)) as stream:
                return _has_marks(iter(lambda: stream.read(_HEAD_BYTES), b""), first, others)
        except OSError:  # it will be reported as left out
            return False

    def among(candidates: Sequence[str]) -> list[str]:
        verdicts = files.map_concurrently(has_marks, candidates, tree.root)
        return [name for name, verdict in zip(candidates, verdicts, strict=True) if verdict]

    found = among(names[:_MAX_PROBED])
    return found and found + among(names[_MAX_PROBED:])


def of_format(tree: Tree, suffix: str, *marks: re.Pattern[bytes]) -> list[str]:
    """Returns the files that describe many images and have these marks, or the one that the user pointed at.

    A file that was cut short may have lost its marks. It counts if only its split tells its name from another's.
    """

    def pattern(name: str) -> tuple[str, ...]:
        return tuple("" if splits.is_split_word(word) else word for word in splits.words(name))

    def find() -> list[str]:
        names = _standalone(tree, suffix)
        found = set(marked(tree, names, *marks))
        patterns = {pattern(name) for name in found if "" in pattern(name)}
        return [name for name in names if name in found or (patterns and pattern(name) in patterns)]

    return tree.once((__name__, marks), find)


def read_json(tree: Tree, name: str, data: Data) -> object:
    """Returns a JSON file's content.

    Raises:
        InputError: If it cannot be read, or is not JSON.
    """
    content = text.read_text(tree.path(name), data.encoding)
    try:
        return json.loads(content, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error


def validated(model: type[M], value: object, name: str, *place: str | int) -> M:
    """Returns a part of the JSON file `name` as a model. `place` holds the keys and indices that lead to it.

    Raises:
        InputError: If it does not fit.
    """
    try:
        return model.model_validate(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in (*place, *first["loc"]))
        cause = "it should be an object" if first["type"] == "model_type" else first["msg"].lower()
        raise InputError(f"{name} is damaged at {path.lstrip('.') or 'its top level'}: {cause}.") from error


def _standalone(tree: Tree, suffix: str) -> list[str]:
    """Where there are many files, drops those that belong to a single image. The highest come first."""
    if tree.focus:
        return [tree.focus] if tree.focus.lower().endswith(suffix) else []
    names = [name for name in tree.names if name.lower().endswith(suffix)]
    if len(names) > _MAX_PROBED:
        image_stems = set(map(stem, tree.images))
        names = [name for name in names if stem(name) not in image_stems]
    return sorted(names, key=lambda name: name.count("/"))


def _has_marks(blocks: Iterator[bytes], first: re.Pattern[bytes], others: Sequence[re.Pattern[bytes]]) -> bool:
    """Marks are in ASCII. Without its zero bytes, UTF-16 reads the same."""
    window = next(blocks, b"").replace(b"\0", b"")
    if not first.search(window):
        return False
    missing = [mark for mark in others if not mark.search(window)]
    while missing and (block := next(blocks, b"")):
        window = window[-1024:] + block.replace(b"\0", b"")
        missing = [mark for mark in missing if not mark.search(window)]
    return not missing
