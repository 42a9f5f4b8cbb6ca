"""The public functions, which `import tfmill` offers.

In all of them, `settings` is what `--set` is on the command line, and a result is what `--json` prints. An error that
a user can fix is a `TfmillError`, or its subclass `InputError` if the data or the settings are at fault.
"""

# Each function imports what it needs when it is called, so that `import tfmill` stays instant.

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfmill import stack
from tfmill.api import in_memory
from tfmill.base import InputError, TfmillError
from tfmill.io.files import Location, explaining_path_errors

if TYPE_CHECKING:
    import tensorflow as tf
    from numpy.typing import NDArray

    from tfmill.api import evaluating, exporting, loading, rolling_back, tracing, uses
    from tfmill.api.inspection import examples, tensors
    from tfmill.config.recipe import Recipe
    from tfmill.tasks.prediction import Prediction

__all__ = [
    "InputError",
    "TfmillError",
    "check",
    "convert",
    "dataset",
    "dense_to_sparse",
    "diff",
    "evaluate",
    "explain",
    "export",
    "inspect",
    "lineage",
    "load",
    "load_recipe",
    "padded_batches",
    "predict",
    "read_tensor",
    "rollback",
    "run",
    "runs",
]

Settings = Mapping[str, object]
Arrays = Mapping[str, Any] | tuple[Any, ...]  # of anything that NumPy can make an array of


@contextlib.contextmanager
def _recipe_for(
    data: Location | Arrays | None, settings: Settings | None, workdir: Location | None = None
) -> Iterator[Recipe]:
    """Checks the install, and yields the recipe. Arrays are kept as files until the block ends."""
    with stack.checked(), in_memory.as_files(data) as location:
        yield load_recipe(location, workdir=workdir, settings=settings)


@explaining_path_errors()
def load_recipe(
    target: Location | None = None, *, workdir: Location | None = None, settings: Settings | None = None
) -> Recipe:
    """Loads and validates a recipe, for use with the TFX components.

    Args:
        target: The data, a recipe file (`.toml`) or a built-in recipe's name. By default, the built-in `digits`.
        workdir: The work folder. By default, `tfmill-work/NAME`.
        settings: Recipe keys and their values, which take precedence over those of a recipe file.

    Returns:
        The recipe. Relative paths are resolved: those in a recipe file against that file, and all others against the
        current folder.

    Raises:
        InputError: A key is unknown, a value is not valid, or the recipe names no data.

    Example:
        ```python
        recipe = tfmill.load_recipe("photos", settings={"train.epochs": 10})
        print(recipe.train.epochs, recipe.workdir)
        ```
    """
    from tfmill.pipelines import recipe_files

    return recipe_files.load(target, workdir, settings or {})


@explaining_path_errors()
def run(
    target: Location | Arrays | None = None,
    *,
    workdir: Location | None = None,
    settings: Settings | None = None,
    push: bool = True,
    name: str | None = None,
    wait: bool = True,
) -> dict[str, Any]:
    """Runs the whole pipeline: converts the data, trains a model, evaluates it, and pushes it if it passes the gate.

    A step whose inputs have not changed since an earlier run in the same work folder is reused.

    Args:
        target: The data, a recipe file (`.toml`) or a built-in recipe's name; by default, the built-in `digits`.
            Data in memory is given as `(x, y)`, as `((x_train, y_train), (x_test, y_test))`, as three such pairs for
            train, validation and test, or as a dict of arrays with names such as `x_train`.
        workdir: The work folder. By default, `tfmill-work/NAME`.
        settings: Recipe keys and their values, such as `{"train.epochs": 10}`.
        push: Whether a model that passes the gate becomes the next served version.
        name: A name for this run, which `runs` shows.
        wait: Whether to wait if another run is using the work folder, rather than fail.

    Returns:
        The run's summary. Its `status` is `"pushed"`, `"unchanged"`, `"passed"` (if `push` is false) or `"refused"`:
        a model that fails the gate raises no error. `metrics` and `intervals` hold the held-out scores, `checks` the
        gate's results, `model` the folder of the served version, and `report` the HTML report.

    Raises:
        InputError: The data or the settings cannot be used.
        TfmillError: The run failed for another reason that the message explains.

    Example:
        ```python
        summary = tfmill.run("photos", settings={"train.preset": "quick"})
        print(summary["status"], summary["metrics"]["accuracy"])
        ```
    """
    from tfmill.pipelines import failures

    is_in_memory = target is not None and not isinstance(target, str | os.PathLike)
    shown_target: Any = "arrays" if is_in_memory else target
    with contextlib.ExitStack() as exit_stack:
        with failures.loading(shown_target, workdir, settings or {}, name):
            recipe = exit_stack.enter_context(_recipe_for(target, settings, workdir))
            from tfmill.pipelines.runners import local

            local.check(recipe)  # here too, so that a setting it refuses is treated as any other invalid recipe
        return local.run(recipe, push, name, wait).to_dict()


@explaining_path_errors()
def convert(data: Location | Arrays, out: Location, *, settings: Settings | None = None) -> dict[str, Any]:
    """Converts data to TFRecords, without training. `dataset` reads them.

    Args:
        data: The data, in any form that `run` takes.
        out: A new or empty folder, or one that `convert` wrote before. It gets `SPLIT/part-*.tfrecord`. Earlier
            records in it stay until the new ones are complete.
        settings: Recipe keys and their values.

    Returns:
        The `task`, the `classes`, the number of `examples` in each split, the files that were `skipped` or `left_out`,
        any `warnings`, and the folder as `out`.

    Raises:
        InputError: The data cannot be read, or `out` holds the data or other files.

    Example:
        ```python
        result = tfmill.convert("photos", "records")
        print(result["classes"], result["examples"])
        ```
    """
    with _recipe_for(data, settings, out) as recipe:
        from tfmill.api import converting

        return converting.convert(recipe, out).to_dict()


@explaining_path_errors()
def check(data: Location | Arrays, *, settings: Settings | None = None) -> dict[str, Any]:
    """Checks the data's quality, without a training run.

    Args:
        data: The data, in any form that `run` takes.
        settings: Recipe keys and their values.

    Returns:
        The class `counts` of each split, and the examples that are `blank`, duplicates (`copies`), duplicates with
        different labels (`conflicts`), `leaks` from training into the held-out split, or likely label errors
        (`suspect_labels`). `findings` has a sentence for each kind of problem, and `stops` lists the kinds that
        `health.stop_on` would stop a run for.

    Raises:
        InputError: The data cannot be read.

    Example:
        ```python
        for kind, sentence in tfmill.check("photos")["findings"].items():
            print(kind, sentence)
        ```
    """
    with _recipe_for(data, settings) as recipe:
        from tfmill.api import checking

        return checking.check(recipe).to_dict()


@explaining_path_errors()
def dataset(
    records: Location, split: str = "train", *, batch_size: int = 128, shuffle: bool = True, seed: int | None = None
) -> tf.data.Dataset:
    """Reads one split of the TFRecords that `convert` wrote.

    Args:
        records: The `out` folder of `convert`.
        split: `"train"`, `"val"` or `"test"`.
        batch_size: The number of examples in a batch.
        shuffle: Whether to shuffle the shards and the examples.
        seed: The seed for shuffling.

    Returns:
        Batches of `(inputs, targets)`, read in parallel and not normalized. Inputs are uint8 images or float
        waveforms. Targets are class ids, multi-hot rows, regression values, masks or images. For transcription,
        a batch holds padded waveforms, their lengths and sparse code points.

    Raises:
        InputError: The folder holds no records or no such split, or `batch_size` is below 1.

    Example:
        ```python
        tfmill.convert("photos", "records")
        for images, labels in tfmill.dataset("records", "train", batch_size=64):
            print(images.shape, labels.shape)
        ```
    """
    from tfmill.api import reading

    return reading.dataset(records, split, batch_size, shuffle, seed)


@explaining_path_errors()
def load(model: Location) -> loading.Loaded:
    """Loads a model into memory, to predict with it many times.

    Args:
        model: A work folder or its serving folder, for the newest version; one version's folder; or an exported
            `.tflite`, `.onnx` or `.keras` file.

    Returns:
        The model, with `task`, `classes`, `predict` and `close`. It works in a `with` block, and several threads may
        call its `predict` at once. It keeps the version that it loaded when a newer one is pushed.

    Raises:
        InputError: There is no model there, or it is damaged.

    Example:
        ```python
        with tfmill.load("tfmill-work/photos") as model:
            for prediction in model.predict(["cat.jpg", "new/"]):
                print(prediction["path"], prediction["label"])
        ```
    """
    with stack.checked():
        from tfmill.api import loading

        return loading.Loaded(model)


@explaining_path_errors()
def predict(
    model: Location,
    files: Iterable[Any],
    *,
    out: Location | None = None,
    csv: Location | None = None,
    times: bool = False,
) -> list[Prediction]:
    """Loads a model, and predicts once. For repeated calls, use `load`.

    Args:
        model: The model, in any form that `load` takes.
        files: The inputs: files, folders of files, the bytes of files, open binary files, PIL images or arrays; or a
            data frame with a `path` column.
        out: The output folder for segmentation masks and restored images. These two tasks need it. A detector
            writes drawn images, a table and a COCO file there, and the other tasks refuse it.
        csv: A file to write the predictions to, as a CSV table.
        times: For audio of any length: whether to give a dict for each window, or for each spoken word, in place of
            one for each input. It has its `start` and `end` in seconds.

    Returns:
        A dict for each input, in order, with its `path` and the task's fields, such as `label` and `probabilities`.
        An input that cannot be read gets an `error` in their place.

    Raises:
        InputError: The model does not load, an input is of an unknown type, or `out` or `csv` cannot be used.

    Example:
        ```python
        (prediction,) = tfmill.predict("tfmill-work/photos", ["cat.jpg"])
        print(prediction["label"], prediction["probability"])
        ```
    """
    with stack.checked():
        from tfmill.api import predicting

        return predicting.predict(model, files, out, csv, times)


@explaining_path_errors()
def export(
    model: Location,
    formats: str | Sequence[str],
    *,
    out: Location,
    data: Location | Arrays | None = None,
    settings: Settings | None = None,
) -> exporting.Written:
    """Converts a pushed model to other formats. Each is run in its own runtime and compared with the SavedModel.

    Args:
        model: A work folder, its serving folder, or one version's folder.
        formats: Any of `"onnx"`, `"keras"`, `"tflite"`, `"tflite-int8"`, `"tfjs"` and the formats of plug-ins, as a
            list or separated by commas.
        out: The output folder.
        data: Labelled data for the comparison, and to calibrate `"tflite-int8"`. By default, the work folder's
            records are used, or synthetic inputs if those are gone.
        settings: Recipe keys that say how `data` is read.

    Returns:
        The version's folder as `model`, any `warnings`, and under `exports`, for each format: its `file`, its size in
        `bytes`, and its `agreement` with the SavedModel and its `metrics` on that many `examples`.

    Raises:
        InputError: A format is unknown or cannot express this model, or `settings` come without `data`.
        TfmillError: A format's predictions differ too much from the SavedModel's. Nothing is written then.

    Example:
        ```python
        result = tfmill.export("tfmill-work/photos", ["onnx", "tflite"], out="exported")
        print(result["exports"]["onnx"]["file"])
        ```
    """
    if settings and data is None:
        raise InputError("Settings say how --data is read, and no data was given.")
    with stack.checked() if data is None else _recipe_for(data, settings) as recipe:
        from tfmill.api import exporting

        return exporting.export(model, formats, out, recipe)


@explaining_path_errors()
def explain(model: Location, files: Iterable[Location], *, out: Location) -> list[Prediction]:
    """Predicts with a classifier, and writes a saliency map for each image, or over the spectrogram of each clip.

    Args:
        model: A work folder, its serving folder, or one version's folder.
        files: Image or audio files, or folders of them.
        out: The output folder. Each file gets a heat map in it, named `NAME.heat.png`.

    Returns:
        A prediction for each file, as from `predict`, with the path of its heat map as `out`.

    Raises:
        InputError: The model does not load or is no classifier, or `out` cannot be used.

    Example:
        ```python
        (prediction,) = tfmill.explain("tfmill-work/photos", ["cat.jpg"], out="heat-maps")
        print(prediction["label"], prediction["out"])
        ```
    """
    with stack.checked():
        from tfmill.api import explaining

        return explaining.explain(model, [files] if isinstance(files, str | os.PathLike) else files, out)


@explaining_path_errors()
def evaluate(
    model: Location, data: Location | Arrays, *, split: str | None = None, settings: Settings | None = None
) -> evaluating.Evaluation:
    """Computes a pushed model's metrics on labelled data.

    Classes are matched by name. Examples that the model was trained on, or that share a group with those, are left
    out unless `split` is `"train"`.

    Args:
        model: A work folder, its serving folder, or one version's folder.
        data: The data, in any form that `run` takes.
        split: `"train"`, `"val"`, `"test"` or `"all"`. By default, the data's held-out split, or all of the data if
            it has no splits of its own.
        settings: Recipe keys that say how `data` is read.

    Returns:
        The `metrics` with their 95% confidence `intervals`, `details` such as each class's recall, the `split` and the
        number of `examples` that were scored, the files that were `skipped`, and any `warnings`.

    Raises:
        InputError: The model does not load, the data cannot be read or has no such split, or every example repeats a
            training example.

    Example:
        ```python
        result = tfmill.evaluate("tfmill-work/photos", "more-photos")
        print(result["metrics"]["accuracy"], result["intervals"]["accuracy"])
        ```
    """
    with _recipe_for(data, settings) as recipe:
        from tfmill.api import evaluating

        return evaluating.evaluate(model, recipe, split)


@explaining_path_errors()
def runs(workdir: Location | None = None) -> list[dict[str, Any]]:
    """Lists the runs of a work folder.

    Args:
        workdir: The work folder. By default, the only one in `tfmill-work/`.

    Returns:
        The runs' summaries, as `run` returned them, oldest first. Each also has its `number`, counted from 1, and the
        number of the `version` that its `model` is, or None. Rollbacks and failed runs are listed too.

    Raises:
        InputError: `workdir` is no work folder, or it is not given and there is not exactly one.

    Example:
        ```python
        for summary in tfmill.runs("tfmill-work/photos"):
            print(summary["number"], summary["status"], summary["version"])
        ```
    """
    from tfmill.api import history

    return [summary.to_dict() for summary in history.list_runs(workdir)]


@explaining_path_errors()
def lineage(model: Location, *, span: str | None = None, file: Location | None = None) -> tracing.Lineage | uses.Uses:
    """Tells what made a version, or which versions a span or a file of the data went into.

    Args:
        model: A work folder or its serving folder, for the newest version; or one version's folder.
        span: The name of a span of the data, such as `"2027-01-01"`.
        file: A file of the data. It is looked for by its content and by its name.

    Returns:
        Without `span` and `file`: the version's `run`, `data`, `spans`, `settings`, `hyperparameters`, `code` hashes,
        `libraries`, `backbone` and pipeline `steps`. With one of them: under `versions`, each `version` that used it,
        with the number of its examples that were `trained_on` and `scored_on`.

    Raises:
        InputError: Both `span` and `file` are given, the span or the file is unknown, or the version lies outside the
            work folder that pushed it.

    Example:
        ```python
        print(tfmill.lineage("tfmill-work/photos")["data"]["fingerprint"])
        print(tfmill.lineage("tfmill-work/photos", file="photos/cat/1.jpg")["versions"])
        ```
    """
    if span is None and file is None:
        from tfmill.api import tracing

        return tracing.trace(model)
    if span is not None and file is not None:
        raise InputError("Give a span or a file, not both.")
    from tfmill.api import uses

    return uses.of_span(model, str(span)) if file is None else uses.of_file(model, file)


@explaining_path_errors()
def rollback(workdir: Location | None = None, *, version: int | None = None) -> rolling_back.RolledBack:
    """Serves an earlier version again, by pushing a copy of it as the next version.

    A later run does not push a model that was rolled back from.

    Args:
        workdir: The work folder. By default, the only one in `tfmill-work/`.
        version: The version to restore. By default, the newest earlier one that holds another model than the current
            version and was not itself rolled back from, so that each call goes one step further back.

    Returns:
        The new version's folder as `model`, its number as `version`, and the number of the one that was `restored`.

    Raises:
        InputError: There is no such earlier version, or its files have changed since it was pushed.

    Example:
        ```python
        result = tfmill.rollback("tfmill-work/photos", version=1)
        print(result["version"], "is a copy of", result["restored"])
        ```
    """
    from tfmill.api import rolling_back

    return rolling_back.rollback(workdir, version)


@explaining_path_errors()
def inspect(
    path: Location,
    *,
    pattern: str | None = None,
    stats: bool = False,
    pictures: Location | None = None,
    count: int = 16,
    settings: Settings | None = None,
) -> tensors.Listing | examples.Listing:
    """Lists the tensors of a checkpoint or a model, or describes TFRecords. No code from the file is run.

    Args:
        path: A TF1 or TF2 checkpoint (its folder, its prefix or any of its files), a SavedModel, a `.keras` or `.h5`
            file, a work folder, or TFRecords.
        pattern: Lists only the tensors whose name contains this. `*` and `?` are wildcards.
        stats: Whether to read each tensor, and add its `min`, `max`, `mean` and `std`, and its counts of `nan` and
            `inf`.
        pictures: For TFRecords, a folder to write their first images to, as PNG files.
        count: How many images to write.
        settings: Recipe keys that say how the records' images are read.

    Returns:
        For a checkpoint or a model: its `format`, the `name`, `dtype` and `shape` of its `tensors`, `total_tensors`,
        `total_values`, and a SavedModel's `signatures`. For TFRecords: the number of `files` and `records`, the
        `counts` by folder, the `features`, the count of each of the `classes`, and the `pictures` that were written.

    Raises:
        InputError: The path holds none of these or is damaged, or `pictures` is given and it holds no TFRecords.

    Example:
        ```python
        for tensor in tfmill.inspect("tfmill-work/photos", pattern="kernel", stats=True)["tensors"]:
            print(tensor["name"], tensor["shape"], tensor["std"])
        ```
    """
    from tfmill.api.inspection import examples, tensor_files, tensors
    from tfmill.config.recipe import Recipe

    record_files = examples.find_record_files(path)
    if not record_files:
        if pictures:
            raise InputError(f"{path} holds no TFRecords, so it has no images to write.")
        return tensors.listing(tensor_files.open_tensors(path), pattern, stats)
    listing = examples.describe(record_files)
    if pictures and count > 0:
        data_settings = Recipe.build("", "", settings or {}).data
        listing["pictures"] = examples.write_images(record_files, pictures, count, data_settings)
    return listing


@explaining_path_errors()
def read_tensor(path: Location, name: str) -> NDArray[Any]:
    """Reads all values of one tensor of a checkpoint or a model.

    Args:
        path: A checkpoint or a model, in any form that `inspect` takes.
        name: The tensor's `name` or its `variable`, as `inspect` lists them. The suffixes `:0` and
            `/.ATTRIBUTES/VARIABLE_VALUE` may be left out.

    Returns:
        The values, in the dtype in which they are stored.

    Raises:
        InputError: The file cannot be read, or has no such tensor. The message names the closest ones.

    Example:
        ```python
        name = tfmill.inspect("tfmill-work/photos", pattern="kernel")["tensors"][0]["name"]
        print(tfmill.read_tensor("tfmill-work/photos", name).shape)
        ```
    """
    from tfmill.api.inspection import tensor_files, tensors

    return tensors.read(tensor_files.open_tensors(path), name)


@explaining_path_errors()
def diff(first: Location, second: Location, *, pattern: str | None = None) -> tensors.Difference:
    """Compares the tensors of two checkpoints or models by name. NaN counts as equal to NaN.

    Args:
        first: A checkpoint or a model, in any form that `inspect` takes.
        second: The one to compare it with.
        pattern: Compares only the tensors whose name contains this. `*` and `?` are wildcards.

    Returns:
        The number of tensors that are `equal`, the names that are `only_in_first` and `only_in_second`, and the
        tensors that `changed`. Each of those has its `name`, with `values_changed` and `max_difference`; or, if its
        dtype or shape differs, with the two of them as `first` and `second`.

    Raises:
        InputError: One of the two cannot be read.

    Example:
        ```python
        difference = tfmill.diff("tfmill-work/photos/serving/1", "tfmill-work/photos/serving/2")
        print(difference["equal"], [tensor["name"] for tensor in difference["changed"]])
        ```
    """
    from tfmill.api.inspection import tensor_files, tensors

    return tensors.difference(tensor_files.open_tensors(first), tensor_files.open_tensors(second), pattern)


def dense_to_sparse(labels: tf.Tensor, end_token: int) -> tf.SparseTensor:
    """Converts padded label sequences to the sparse tensor that CTC loss and edit distance take.

    Args:
        labels: Integer labels, of shape `[batch, length]`.
        end_token: The value that ends a row. It and all that follows it are dropped.

    Returns:
        Each row up to its first `end_token`, with the dense shape of `labels`.

    Example:
        ```python
        sparse = tfmill.dense_to_sparse([[3, 1, -1], [2, -1, -1]], end_token=-1)
        print(sparse.values.numpy())  # [3 1 2]
        ```
    """
    from tfmill.modalities.audio import padded_batching

    return padded_batching.dense_to_sparse(labels, end_token)


def padded_batches(
    dataset: tf.data.Dataset, batch_size: int, *, end_token: int = -1, boundaries: Sequence[int] | None = None
) -> tf.data.Dataset:
    """Batches sequences of varying length. They are bucketed by length, so that little padding is needed.

    Args:
        dataset: Pairs of `(features, labels)`, each with its length as its first axis.
        batch_size: The number of examples in a batch.
        end_token: A value that no label has. The labels are padded with it on the way.
        boundaries: The feature lengths at which the buckets part. By default they start at 8, and grow by 30% each.

    Returns:
        Batches of `(features padded with zeros, their lengths, sparse labels)`.

    Raises:
        tf.errors.InvalidArgumentError: While the batches are read, if a label equals `end_token`.

    Example:
        ```python
        import tensorflow as tf

        pairs = tf.data.Dataset.range(1, 9).map(lambda n: (tf.ones([n, 40]), tf.range(n)))
        for features, lengths, labels in tfmill.padded_batches(pairs, batch_size=4):
            print(features.shape, lengths.numpy())
        ```
    """
    from tfmill.modalities.audio import padded_batching

    return padded_batching.padded_batches(dataset, batch_size, end_token, boundaries)
