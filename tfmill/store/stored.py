"""The base of every type that is stored as JSON."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tfmill.base import InputError, did_you_mean
from tfmill.io import files

_PROBLEMS_SHOWN = 3


class Stored(BaseModel):
    """An immutable value that is stored as JSON.

    A field that was never set stays out of the JSON. A key that this release does not know is kept when a document is
    read and written again, but code cannot set one: the constructor and `replace` refuse an unknown field.

    A field has a default only if today's code leaves it out. What old files lack is filled in by `upgrade`.

    Example:
        >>> class Note(Stored):
        ...     text: str
        >>> Note.from_dict({"text": "a", "later": 1}).replace(text="b").to_dict()
        {'text': 'b', 'later': 1}
    """

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)
    FORMAT: ClassVar[int]  # of its file, if it has one of its own
    OPEN_ENDED: ClassVar[bool] = False  # whether code may set keys that are no fields

    def __new__(cls, /, **fields: object) -> Self:
        # Not in `__init__`, which pydantic would also call for each document that it reads.
        cls._refuse_unknown(fields)
        return super().__new__(cls)

    @classmethod
    def upgrade(cls, document: dict[str, Any]) -> dict[str, Any]:
        """Returns a document of any release as today's would write it. Overrides call `tfmill.store.migrations`."""
        return document

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        """Upgrades and validates a stored document, and keeps its unknown keys.

        Raises:
            pydantic.ValidationError: If a field is missing or has the wrong type.
        """
        return cls.model_validate(cls.upgrade(document))

    @classmethod
    def read(cls, file: Path) -> Self:
        """Reads a file that `write` made, in this release or an earlier one.

        Raises:
            InputError: If the file is missing or damaged, or has a newer format.
        """
        try:
            return cls.from_dict(files.read_versioned(file, cls.FORMAT))
        except ValidationError as error:
            raise InputError(f"{file} is damaged ({_describe(error)}).") from error

    @classmethod
    def part_of(cls, *sources: "Stored | None", **fields: object) -> Self:
        """Builds a value from the fields that it shares with others.

        Args:
            *sources: Values to take fields from. The first one that has a field gives it.
            **fields: Fields that take precedence over those of the sources.
        """
        shared: dict[str, object] = {}
        for source in filter(None, reversed(sources)):
            shared |= {name: value for name, value in source if name in cls.model_fields}
        return cls(**(shared | fields))

    def write(self, file: Path) -> None:
        """Writes the whole file, with its format number, or none of it."""
        files.write_json(file, self.to_dict() | {"format": self.FORMAT})

    def to_dict(self) -> dict[str, Any]:
        """Returns the value as it would be read back from JSON."""
        return dict(json.loads(json.dumps(self.model_dump(exclude_unset=True))))

    def replace(self, **changes: object) -> Self:
        """Returns a copy with some fields changed.

        Raises:
            TypeError: If a name is no field of this type.
        """
        self._refuse_unknown(changes)
        return self.model_copy(update=changes)

    @classmethod
    def _refuse_unknown(cls, names: Iterable[str]) -> None:
        if cls.OPEN_ENDED:
            return
        for name in names:
            if name not in cls.model_fields:
                raise TypeError(f"{cls.__name__} has no field {name!r}.{did_you_mean(name, list(cls.model_fields))}")


def _describe(error: ValidationError) -> str:
    problems = []
    for problem in error.errors()[:_PROBLEMS_SHOWN]:
        field = ".".join(map(str, problem["loc"]))
        problems.append(f"{field}: {problem['msg']}")
    return "; ".join(problems)
