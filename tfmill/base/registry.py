"""Parts that are named by text and imported on first use: our own, and those that other packages add."""

import functools
import importlib.metadata
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from tfmill.base import InputError, TfmillError, nearest

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Lazy(Generic[T_co]):
    """A class, as module:Name. Calling it makes an instance."""

    reference: str

    def load(self) -> type[T_co]:
        return cast(type[T_co], pkgutil.resolve_name(self.reference))

    def __call__(self, *arguments: Any) -> T_co:
        return self.load()(*arguments)


@dataclass(frozen=True)
class Registry(Generic[T_co]):
    group: str  # of entry points
    key: str  # what messages call the choice
    built_in: Mapping[str, str]

    def references(self) -> dict[str, str]:
        """module:object by name. Other packages' come first, as they are the more particular."""
        found: dict[str, str] = {}
        for name, reference in [*_entry_points(self.group), *self.built_in.items()]:
            if found.setdefault(name, reference) != reference:
                raise TfmillError(f"{self.group} has {name} twice: {found[name]} and {reference}. Uninstall one.")
        return found

    def reference(self, name: str, key: str = "") -> str:
        if name not in (known := self.references()):
            hint = nearest(name, known) or " If another package adds it, install that package here."
            raise InputError(f"{key or self.key} must be one of {', '.join(known)}, not {name!r}.{hint}")
        return known[name]

    def get(self, name: str) -> T_co:
        """The object that the name stands for; of a class, an instance."""
        reference = self.reference(name)
        try:
            found = pkgutil.resolve_name(reference)
            return cast(T_co, found() if isinstance(found, type) else found)
        except Exception as error:
            if name in self.built_in:
                raise
            raise TfmillError(f"Cannot load {name} of {self.group} ({reference}): {error!r}") from error


@functools.cache
def _entry_points(group: str) -> list[tuple[str, str]]:
    return sorted((point.name, point.value) for point in importlib.metadata.entry_points(group=group))
