"""What Beam's runners need to know of a recipe."""

from collections.abc import Mapping
from typing import Protocol, Self


class BeamSettings(Protocol):
    """A recipe's `beam` section, which is defined in a layer above this one."""

    @property
    def runner(self) -> str:
        """The engine's name, such as "local" or "dask"."""

    @property
    def options(self) -> Mapping[str, object]:
        """Beam's pipeline options, with their secrets hidden."""

    def revealed_options(self) -> dict[str, object]:
        """Returns `options` with the values of their secrets."""

    def on_this_machine(self) -> Self:
        """Returns the settings for the local runner."""
