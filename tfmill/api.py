"""The public functions. Each imports what it needs when called, so that `import tfmill` stays instant."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import tensorflow as tf

    from tfmill.components.recipe import Recipe

Location = str | os.PathLike[str]
Settings = Mapping[str, Any]


def load_recipe(
    target: Location | None = None, *, workdir: Location | None = None, settings: Settings | None = None
) -> Recipe:
    """A checked recipe for data, a TOML file or a ready-made recipe's name. `settings` is what --set is."""
    from tfmill.pipelines import recipe_files

    return recipe_files.load(target, workdir, settings or {})


def run(
    target: Location | None = None,
    *,
    workdir: Location | None = None,
    settings: Settings | None = None,
    push: bool = True,
    name: str | None = None,
) -> dict[str, Any]:
    """Runs the whole pipeline, and returns the summary that `tfmill run --json` prints."""
    from tfmill import stack

    recipe = load_recipe(target, workdir=workdir, settings=settings)
    with stack.checked():
        from tfmill.pipelines import local

        return local.run(recipe, push, name)


def convert(data: Location, out: Location, *, settings: Settings | None = None) -> dict[str, Any]:
    """Writes `out`/<split>/*.tfrecord, and returns the classes, the counts and what was skipped."""
    from tfmill import stack

    recipe = load_recipe(data, settings=settings)
    with stack.checked():
        from tfmill import converting

        return converting.convert(recipe.data, out)


def dataset(
    records: Location,
    split: str = "train",
    *,
    batch_size: int = 128,
    shuffle: bool = True,
    seed: int | None = None,
) -> tf.data.Dataset:
    """One split of what `convert` wrote, as batches of (inputs, labels) that are read in parallel."""
    from tfmill import reading

    return reading.dataset(records, split, batch_size, shuffle, seed)


def predict(model: Location, files: Iterable[Location], *, out: Location | None = None) -> list[dict[str, Any]]:
    """One answer per file. A file that cannot be read gets an `error` in place of it."""
    from tfmill import stack

    with stack.checked():
        from tfmill import predicting

        return predicting.predict(model, [files] if isinstance(files, str | os.PathLike) else files, out)
