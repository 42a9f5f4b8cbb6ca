"""The public functions. Each imports what it needs when called, so that `import tfmill` stays instant."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfmill.core.base.errors import InputError

if TYPE_CHECKING:
    import tensorflow as tf
    from numpy.typing import NDArray

    from tfmill.core.recipe.recipe import Recipe

Location = str | os.PathLike[str]
Settings = Mapping[str, Any]
Arrays = Mapping[str, Any] | tuple[Any, ...]


def load_recipe(
    target: Location | None = None, *, workdir: Location | None = None, settings: Settings | None = None
) -> Recipe:
    """A checked recipe for data, a TOML file or a ready-made recipe's name. `settings` is what --set is."""
    from tfmill.pipelines import recipe_files

    return recipe_files.load(target, workdir, settings or {})


def run(
    target: Location | Arrays | None = None,
    *,
    workdir: Location | None = None,
    settings: Settings | None = None,
    push: bool = True,
    name: str | None = None,
    wait: bool = True,
) -> dict[str, Any]:
    """Runs the whole pipeline, and returns the summary that `tfmill run --json` prints."""
    from tfmill import stack
    from tfmill.api import in_memory

    with stack.checked(), in_memory.as_files(target) as location:
        recipe = load_recipe(location, workdir=workdir, settings=settings)
        from tfmill.pipelines.runners import local

        return local.run(recipe, push, name, wait)


def convert(data: Location | Arrays, out: Location, *, settings: Settings | None = None) -> dict[str, Any]:
    """Writes `out`/<split>/*.tfrecord, and returns the classes, the counts and what was skipped."""
    from tfmill import stack
    from tfmill.api import in_memory

    with stack.checked(), in_memory.as_files(data) as location:
        recipe = load_recipe(location, workdir=out, settings=settings)
        from tfmill.api import converting

        return converting.convert(recipe, out)


def check(data: Location | Arrays, *, settings: Settings | None = None) -> dict[str, Any]:
    """The data's health: counts, sizes, blank examples, copies, conflicts and leaks."""
    from tfmill import stack
    from tfmill.api import in_memory

    with stack.checked(), in_memory.as_files(data) as location:
        recipe = load_recipe(location, settings=settings)
        from tfmill.api import checking

        return checking.check(recipe)


def dataset(
    records: Location,
    split: str = "train",
    *,
    batch_size: int = 128,
    shuffle: bool = True,
    seed: int | None = None,
) -> tf.data.Dataset:
    """One split of what `convert` wrote, as batches of (inputs, labels) that are read in parallel."""
    from tfmill.api import reading

    return reading.dataset(records, split, batch_size, shuffle, seed)


def predict(model: Location, files: Iterable[Location], *, out: Location | None = None) -> list[dict[str, Any]]:
    """One answer per file. A file that cannot be read gets an `error` in place of it."""
    from tfmill import stack

    with stack.checked():
        from tfmill.api import predicting

        return predicting.predict(model, [files] if isinstance(files, str | os.PathLike) else files, out)


def evaluate(
    model: Location, data: Location | Arrays, *, split: str | None = None, settings: Settings | None = None
) -> dict[str, Any]:
    """Scores a pushed model on the data's held-out split, or on all of it if it has no splits."""
    from tfmill import stack
    from tfmill.api import in_memory

    with stack.checked(), in_memory.as_files(data) as location:
        recipe = load_recipe(location, settings=settings)
        from tfmill.api import evaluating

        return evaluating.evaluate(model, recipe.data, split)


def runs(workdir: Location | None = None) -> list[dict[str, Any]]:
    """The summaries of a work folder's runs, oldest first."""
    from tfmill.api import history

    return history.runs(workdir)


def rollback(workdir: Location | None = None, *, version: int | None = None) -> dict[str, Any]:
    """Publishes an earlier version again as the next number; by default the one before the current."""
    from tfmill.api import rolling_back

    return rolling_back.rollback(workdir, version)


def inspect(
    path: Location,
    *,
    pattern: str | None = None,
    stats: bool = False,
    pictures: Location | None = None,
    count: int = 16,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Lists the tensors of a checkpoint or model, or describes TFRecords and writes `count` of their `pictures`."""
    from tfmill.api.inspection import examples, stores, tensors
    from tfmill.core.base import files
    from tfmill.core.recipe.recipe import Recipe

    if not (tree := examples.found_at(files.path(path))):
        if pictures:
            raise InputError(f"{path} holds no TFRecords, so it has no pictures to write.")
        return tensors.listing(stores.open_store(files.path(path)), pattern, stats)
    result = examples.describe(tree)
    if pictures and count > 0:
        data = Recipe.build("", "", settings or {}).data
        result["pictures"] = examples.write_pictures(tree, files.path(pictures), count, data)
    return result


def read_tensor(path: Location, name: str) -> NDArray[Any]:
    """All values of one tensor of a checkpoint or model."""
    from tfmill.api.inspection import stores, tensors
    from tfmill.core.base import files

    return tensors.read(stores.open_store(files.path(path)), name)


def diff(first: Location, second: Location, *, pattern: str | None = None) -> dict[str, Any]:
    """Which tensors differ between two checkpoints or models, and by how much."""
    from tfmill.api.inspection import stores, tensors
    from tfmill.core.base import files

    return tensors.difference(stores.open_store(files.path(first)), stores.open_store(files.path(second)), pattern)


def dense_to_sparse(labels: tf.Tensor, end_token: int) -> tf.SparseTensor:
    """Each row of padded labels, up to its first `end_token`."""
    from tfmill.core.tasks.transcription import batching

    return batching.dense_to_sparse(labels, end_token)


def padded_batches(
    dataset: tf.data.Dataset, batch_size: int, *, end_token: int = -1, boundaries: Sequence[int] | None = None
) -> tf.data.Dataset:
    """From (features, labels) of any lengths to batches of (padded features, their lengths, sparse labels).

    A batch holds features of like length: between two of the `boundaries`, which by default grow by 30% each.
    """
    from tfmill.core.tasks.transcription import batching

    return batching.padded_batches(dataset, batch_size, end_token, boundaries)
