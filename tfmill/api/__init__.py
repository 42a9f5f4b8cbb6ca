"""The public functions. Each imports what it needs when called, so that `import tfmill` stays instant."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfmill import stack
from tfmill.api import in_memory
from tfmill.base import InputError, TfmillError
from tfmill.io.files import Location, explained

if TYPE_CHECKING:
    import tensorflow as tf
    from numpy.typing import NDArray

    from tfmill.api import evaluating, exporting, loading, rolling_back, tracing, uses
    from tfmill.api.inspection import examples, tensors
    from tfmill.config.recipe import Recipe
    from tfmill.tasks.serving import Prediction

__all__ = ["InputError", "TfmillError", "check", "convert", "dataset", "dense_to_sparse", "diff", "evaluate", "inspect"]
__all__ += ["explain", "lineage", "load_recipe", "padded_batches", "predict", "read_tensor", "rollback", "run", "runs"]
__all__ += ["export", "load"]

Settings = Mapping[str, object]
Arrays = Mapping[str, Any] | tuple[Any, ...]  # of whatever NumPy can make an array of


@contextlib.contextmanager
def _working_on(
    data: Location | Arrays | None, settings: Settings | None, workdir: Location | None = None
) -> Iterator[Recipe]:
    with stack.checked(), in_memory.as_files(data) as location:
        yield load_recipe(location, workdir=workdir, settings=settings)


@explained()
def load_recipe(
    target: Location | None = None, *, workdir: Location | None = None, settings: Settings | None = None
) -> Recipe:
    """A checked recipe for data, a TOML file or a ready-made recipe's name. `settings` is what --set is."""
    from tfmill.pipelines import recipe_files

    return recipe_files.load(target, workdir, settings or {})


@explained()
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
    from tfmill.pipelines import failures

    named = target if target is None or isinstance(target, str | os.PathLike) else "arrays"
    with contextlib.ExitStack() as entered:
        with failures.loading(named, workdir, settings or {}, name):
            recipe = entered.enter_context(_working_on(target, settings, workdir))
            from tfmill.pipelines.runners import local

            local.check(recipe)  # here too, so that a setting it refuses counts as a slip of the hand
        return local.run(recipe, push, name, wait).to_dict()


@explained()
def convert(data: Location | Arrays, out: Location, *, settings: Settings | None = None) -> dict[str, Any]:
    """Writes `out`/<split>/*.tfrecord, and returns the classes, the counts and what was skipped."""
    with _working_on(data, settings, out) as recipe:
        from tfmill.api import converting

        return converting.convert(recipe, out).to_dict()


@explained()
def check(data: Location | Arrays, *, settings: Settings | None = None) -> dict[str, Any]:
    """The data's health: counts, sizes, blank examples, copies, conflicts, leaks and suspect labels."""
    with _working_on(data, settings) as recipe:
        from tfmill.api import checking

        return checking.check(recipe).to_dict()


@explained()
def dataset(
    records: Location, split: str = "train", *, batch_size: int = 128, shuffle: bool = True, seed: int | None = None
) -> tf.data.Dataset:
    """One split of what `convert` wrote, as batches of (inputs, labels) that are read in parallel."""
    from tfmill.api import reading

    return reading.dataset(records, split, batch_size, shuffle, seed)


@explained()
def load(model: Location) -> loading.Loaded:
    """A pushed model or an exported file, whose `predict` can be called many times."""
    with stack.checked():
        from tfmill.api import loading

        return loading.Loaded(model)


@explained()
def predict(
    model: Location, files: Iterable[Any], *, out: Location | None = None, csv: Location | None = None
) -> list[Prediction]:
    """One answer per file, or whatever else a loaded model takes. One that cannot be read gets an `error`."""
    with stack.checked():
        from tfmill.api import predicting

        return predicting.predict(model, files, out, csv)


@explained()
def export(
    model: Location,
    formats: str | Sequence[str],
    *,
    out: Location,
    data: Location | Arrays | None = None,
    settings: Settings | None = None,
) -> exporting.Written:
    """Writes other formats of a pushed model into `out`, each once it has passed the check in its own runtime."""
    if settings and data is None:
        raise InputError("Settings say how --data is read, and no data was given.")
    with stack.checked() if data is None else _working_on(data, settings) as recipe:
        from tfmill.api import exporting

        return exporting.export(model, formats, out, recipe)


@explained()
def explain(model: Location, files: Iterable[Location], *, out: Location) -> list[Prediction]:
    """As `predict`, and writes into `out` a heat map of where the classifier looked in each file."""
    with stack.checked():
        from tfmill.api import explaining

        return explaining.explain(model, [files] if isinstance(files, str | os.PathLike) else files, out)


@explained()
def evaluate(
    model: Location, data: Location | Arrays, *, split: str | None = None, settings: Settings | None = None
) -> evaluating.Evaluation:
    """Scores a pushed model on the data's held-out split, or on all of it if it has no splits."""
    with _working_on(data, settings) as recipe:
        from tfmill.api import evaluating

        return evaluating.evaluate(model, recipe, split)


@explained()
def runs(workdir: Location | None = None) -> list[dict[str, Any]]:
    """The summaries of a work folder's runs, oldest first."""
    from tfmill.api import history

    return [run.to_dict() for run in history.runs(workdir)]


@explained()
def lineage(model: Location, *, span: str | None = None, file: Location | None = None) -> tracing.Lineage | uses.Uses:
    """The data, settings, code and runs that made a version; or the versions that a `span` or a `file` went into."""
    if span is None and file is None:
        from tfmill.api import tracing

        return tracing.trace(model)
    if span is not None and file is not None:
        raise InputError("Ask about a span or about a file, not both.")
    from tfmill.api import uses

    return uses.of_span(model, str(span)) if file is None else uses.of_file(model, file)


@explained()
def rollback(workdir: Location | None = None, *, version: int | None = None) -> rolling_back.RolledBack:
    """Publishes an earlier version again as the next number; by default the one before the current."""
    from tfmill.api import rolling_back

    return rolling_back.rollback(workdir, version)


@explained()
def inspect(
    path: Location,
    *,
    pattern: str | None = None,
    stats: bool = False,
    pictures: Location | None = None,
    count: int = 16,
    settings: Settings | None = None,
) -> tensors.Listing | examples.Listing:
    """Lists the tensors of a checkpoint or model, or describes TFRecords and writes `count` of their `images`."""
    from tfmill.api.inspection import examples, stores, tensors
    from tfmill.config.recipe import Recipe

    if not (tree := examples.found_at(path)):
        if pictures:
            raise InputError(f"{path} holds no TFRecords, so it has no images to write.")
        return tensors.listing(stores.open_store(path), pattern, stats)
    result = examples.describe(tree)
    if pictures and count > 0:
        data = Recipe.build("", "", settings or {}).data
        result["pictures"] = examples.write_pictures(tree, pictures, count, data)
    return result


@explained()
def read_tensor(path: Location, name: str) -> NDArray[Any]:
    """All values of one tensor of a checkpoint or model."""
    from tfmill.api.inspection import stores, tensors

    return tensors.read(stores.open_store(path), name)


@explained()
def diff(first: Location, second: Location, *, pattern: str | None = None) -> tensors.Difference:
    """Which tensors differ between two checkpoints or models, and by how much."""
    from tfmill.api.inspection import stores, tensors

    return tensors.difference(stores.open_store(first), stores.open_store(second), pattern)


def dense_to_sparse(labels: tf.Tensor, end_token: int) -> tf.SparseTensor:
    """Each row of padded labels, up to its first `end_token`."""
    from tfmill.tasks.transcription import batching

    return batching.dense_to_sparse(labels, end_token)


def padded_batches(
    dataset: tf.data.Dataset, batch_size: int, *, end_token: int = -1, boundaries: Sequence[int] | None = None
) -> tf.data.Dataset:
    """From (features, labels) of any lengths to batches of (padded features, their lengths, sparse labels).

    A batch holds features of like length: between two of the `boundaries`, which by default grow by 30% each.
    """
    from tfmill.tasks.transcription import batching

    return batching.padded_batches(dataset, batch_size, end_token, boundaries)
