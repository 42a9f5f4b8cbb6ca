"""Recognizes annotation files that describe many images, and checks the shape of those in JSON."""

from typing import TypeVar

import pydantic

from tfmill.base import InputError
from tfmill.data.formats import splits
from tfmill.data.formats.base import Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.file_names import stem

M = TypeVar("M", bound=pydantic.BaseModel)

_MANY_FILES = 50  # among so many, one with an image's name is about that image alone


class Record(pydantic.BaseModel):
    """The base of what is parsed from JSON. An id or a name may be written as a number."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


def of_format(tree: Tree, suffix: str, *marks: str) -> list[str]:
    """Returns the files that describe many images and have these marks, or the one that the user pointed at.

    A file that was cut short may have lost its marks. It counts if only its split tells its name from another's.
    """

    def pattern(name: str) -> tuple[str, ...]:
        parts = (splits.words(part) for part in name.split("/"))
        return tuple("" if splits.is_split_word(word) else word for words in parts for word in (*words, "/"))

    def find() -> list[str]:
        names = sorted(documents.candidates(tree, suffix), key=lambda name: name.count("/"))
        if len(names) > _MANY_FILES:
            image_stems = set(map(stem, tree.images))
            names = [name for name in names if stem(name) not in image_stems]
        found = set(documents.marked(tree, names, lambda name: documents.has_marks(tree, name, *marks)))
        patterns = {pattern(name) for name in found if "" in pattern(name)}
        return [name for name in names if name in found or (patterns and pattern(name) in patterns)]

    return tree.once((__name__, marks), find)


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
