"""The base of every type that is kept as JSON."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tfmill.base import InputError
from tfmill.io import files


class Stored(BaseModel):
    """A key that was never given stays out of the JSON, and one that this release does not know stays in."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)
    FORMAT: ClassVar[int]  # of its file, if it has one of its own

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            return cls.model_validate(files.read_versioned(file, cls.FORMAT))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()[:3])
            raise InputError(f"{file} is damaged ({'; '.join(problems)}).") from error

    @classmethod
    def part_of(cls, *larger: "Stored | None", **own: object) -> Self:
        """Each field from `own`, or else from the first of the others that has it."""
        found = {name: value for one in filter(None, reversed(larger)) for name, value in one}
        return cls(**{name: value for name, value in found.items() if name in cls.model_fields} | own)

    def write(self, file: Path) -> None:
        files.write_json(file, self.to_dict() | {"format": self.FORMAT})

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(json.dumps(self.model_dump(exclude_unset=True))))

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)
