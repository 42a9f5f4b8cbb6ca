"""Extension points: objects that are named by text and imported on first use, whether built in or from a plug-in."""

import functools
import importlib.metadata
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from tfmill.base import InputError, TfmillError, did_you_mean

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Lazy(Generic[T_co]):
    """A class that is imported only when it is used.

    A task names its parts in this way, so that checking a recipe does not import TensorFlow.

    Attributes:
        reference: Where the class is, as "package.module:Name".

    Example:
        >>> counter = Lazy("collections:Counter")  # nothing is imported yet
        >>> counter("aab")
        Counter({'a': 2, 'b': 1})
    """

    reference: str

    def load(self) -> type[T_co]:
        """Imports the class and returns it."""
        return cast(type[T_co], pkgutil.resolve_name(self.reference))

    def __call__(self, *arguments: Any) -> T_co:
        """Imports the class and returns an instance that is made with these arguments."""
        return self.load()(*arguments)


@dataclass(frozen=True)
class Registry(Generic[T_co]):
    """The implementations of one extension point, by name.

    A plug-in adds one by declaring an entry point in `group`. An implementation is imported only by `get`.

    Attributes:
        group: The entry-point group, such as "tfmill.tasks".
        key: What error messages call the choice, such as "data.task".
        built_in: tfmill's own implementations, as "package.module:object" by name.

    Example:
        >>> decoders = Registry("example.decoders", "The decoder", {"json": "json:JSONDecoder"})
        >>> decoders.get("json").decode("[1]")
        [1]
    """

    group: str
    key: str
    built_in: Mapping[str, str]

    def references(self) -> dict[str, str]:
        """Returns "package.module:object" by name. Plug-ins come first, as they are more specific than built-ins.

        Raises:
            TfmillError: If two different objects have the same name.
        """
        references: dict[str, str] = {}
        for name, reference in [*_entry_points(self.group), *self.built_in.items()]:
            first = references.setdefault(name, reference)
            if first != reference:
                raise TfmillError(f"{self.group} has {name} twice: {first} and {reference}. Uninstall one.")
        return references

    def reference(self, name: str, key: str = "") -> str:
        """Returns "package.module:object" for one name, without importing it.

        Args:
            name: The implementation's name.
            key: What the error message calls the choice, in place of the registry's own `key`.

        Raises:
            InputError: If nothing has that name.
        """
        references = self.references()
        if name not in references:
            hint = did_you_mean(name, references) or " If another package adds it, install that package here."
            raise InputError(f"{key or self.key} must be one of {', '.join(references)}, not {name!r}.{hint}")
        return references[name]

    def get(self, name: str) -> T_co:
        """Imports and returns the object with this name. If that is a class, returns a new instance of it.

        Raises:
            InputError: If nothing has that name.
            TfmillError: If a plug-in fails to load.
        """
        reference = self.reference(name)
        try:
            implementation = pkgutil.resolve_name(reference)
            if isinstance(implementation, type):
                implementation = implementation()
        except Exception as error:
            if name in self.built_in:
                raise
            raise TfmillError(f"Cannot load {name} of {self.group} ({reference}): {error!r}") from error
        return cast(T_co, implementation)


@functools.cache
def _entry_points(group: str) -> list[tuple[str, str]]:
    return sorted((point.name, point.value) for point in importlib.metadata.entry_points(group=group))
