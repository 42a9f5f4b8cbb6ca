"""Divides unlabelled data into parts for Beam, and checks that each file comes back with a prediction or an error."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmill import tasks
from tfmill.base import InputError, TfmillError, counted, events, short_list, text
from tfmill.config.recipe import Recipe
from tfmill.data.formats import tfrecords
from tfmill.data.formats.tree import PREDICTIONS_MARKER, Tree
from tfmill.evaluation.engine_session import FEWEST_INPUTS, EngineSession
from tfmill.io import archives, files, temp_folders
from tfmill.io.beam import parts
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.serving import prediction_table
from tfmill.serving.batch import writing
from tfmill.serving.batch.worker import BatchPredictor
from tfmill.store.results import Inferred
from tfmill.store.versions import Version
from tfmill.tasks.model import Model
from tfmill.tasks.prediction import Prediction

_PART_FILES = 1000
_ROWS_FOLDER = ".rows"  # holds the table's rows of each finished part
_OUTPUT_FOLDER = "pictures"  # holds the predictions that are files
_ERRORS_SHOWN = 3
_HIDDEN = "it is hidden by a dot, and was not read"
_ARCHIVE = "it is an archive; unpack it, or name it in infer.path"


def infer(version: Version, location: str, recipe: Recipe, folder: Path) -> Inferred:
    """Predicts for all files and records at a location, and writes the prediction logs and the table.

    Args:
        version: The model.
        location: A folder, a file or an archive.
        recipe: For Beam's settings, and for how records hold their inputs.
        folder: For the results. If it holds the parts of an interrupted attempt, only the others are scored.

    Raises:
        InputError: The location holds nothing that the model can score.
        TfmillError: Beam lost files.
    """
    model = tasks.restore(version.card).model
    (folder / PREDICTIONS_MARKER).write_bytes(b"")  # should infer.out lie inside the data
    with contextlib.ExitStack() as stack:
        needs_no_bucket = files.is_remote(folder) and recipe.beam.runner == "local"  # as all workers are here
        scratch = stack.enter_context(temp_folders.for_block()) if needs_no_bucket else folder / ".scratch"
        files.remove(scratch)
        stack.callback(files.remove, scratch)
        tree = _list_files(location, recipe.workdir, scratch)
        shards = tfrecords.shards(tree)
        saved = stack.enter_context(SavedModelSession(version.folder))
        session = EngineSession(saved, model) if shards or len(tree.names) >= FEWEST_INPUTS else saved
        part_sizes = _write_part_lists(tree, shards, model, scratch)
        finished = len(list((folder / _ROWS_FOLDER).glob("[0-9]*.jsonl")))
        if finished:
            events.listener().say(f"Resuming  after {finished:,} of {counted(len(part_sizes), 'parts')}.")
        predictor = BatchPredictor(session, model, tree.root, str(folder / _OUTPUT_FOLDER), recipe.data)
        score_part = _PartScorer(predictor, str(folder), str(scratch), len(part_sizes))
        parts.run(score_part, part_sizes, scratch, recipe.beam, "Scoring files")

    def rows() -> Iterator[Prediction]:
        return writing.read_rows(_rows_file(folder, part) for part in range(len(part_sizes)))

    file_count = len(tree.names) + len(tree.hidden)
    shard_names = {text.escape_undecodable(name) for name in shards}
    try:
        result = _count_results(rows(), file_count, shard_names, location)
    except InputError:  # nothing was scored, so nothing is worth keeping
        files.remove(folder)
        raise
    prediction_table.write(rows, folder / Inferred.TABLE)
    files.remove(folder / _ROWS_FOLDER)
    return result.replace(model=str(version.folder))


def _rows_file(folder: Path, part: int) -> Path:
    return folder / _ROWS_FOLDER / f"{part}.jsonl"


def _list_files(location: str, workdir: str, scratch: Path) -> Tree:
    path = files.path(location)
    if archives.is_archive(path):
        unpacked = scratch / "unpacked"
        archives.unpack(path, unpacked)
        path = unpacked
    tree = Tree.at(path, location, [workdir])
    if tree.focus:
        raise InputError(f"{location} is a table. To score the files that it lists, name their folder.")
    if not tree.names:
        raise InputError(f"{location} holds no files to score.")
    return tree


def _write_part_lists(tree: Tree, shards: list[str], model: Model[Any, Any], scratch: Path) -> list[int]:
    """Writes a JSON file that lists each part's files, and returns how many each has."""
    sizes: list[int] = []
    for kind, entries in _divide(tree, shards, model):
        files.write_json(scratch / f"{len(sizes)}.json", {kind: entries})
        sizes.append(len(entries))
    return sizes


def _divide(tree: Tree, shards: list[str], model: Model[Any, Any]) -> Iterator[tuple[str, list[Any]]]:
    """Yields each part's kind and entries. A file of records is a part by itself, and so are all unread files."""
    archive_names = [name for name in tree.names if name.lower().endswith(archives.SUFFIXES) and name not in shards]
    not_inputs = {*shards, *archive_names}
    entries = _with_output_names((name for name in tree.names if name not in not_inputs), tree, model)
    while part := list(itertools.islice(entries, _PART_FILES)):
        yield "files", part
    for name in shards:
        yield "records", [name]
    unread = dict.fromkeys(archive_names, _ARCHIVE) | dict.fromkeys(tree.hidden, _HIDDEN)
    if unread:
        yield "unread", list(unread.items())


def _with_output_names(names: Iterable[str], tree: Tree, model: Model[Any, Any]) -> Iterator[list[str]]:
    """Pairs each file with the name of its prediction's file, or with "" if predictions are no files."""
    taken: set[str] = set()
    for name in names:
        if not model.WRITES_FILES:
            yield [name, ""]
            continue
        preferred = model.output_file(tree.file(name), Path(name))
        # a.heic and a.png would both give a.png.
        output_name = f"{name}{preferred.suffix}" if str(preferred) in taken else str(preferred)
        taken.add(output_name)
        yield [name, output_name]


@dataclass(frozen=True)
class _PartScorer:
    """What Beam calls with each part's number. It is pickled, so its paths are strings."""

    predictor: BatchPredictor
    folder: str
    scratch: str
    part_count: int

    def __call__(self, part: int) -> None:
        folder = files.path(self.folder)
        scratch = files.path(self.scratch)
        rows_file = _rows_file(folder, part)
        if rows_file.exists():
            return
        listing = files.read_json(scratch / f"{part}.json")
        shard = folder / f"prediction_logs-{part:05d}-of-{self.part_count:05d}.gz"
        writing.write_part(self._predictions(listing), shard, rows_file, scratch)

    def _predictions(self, listing: dict[str, Any]) -> Iterator[Prediction]:
        yield from self.predictor.predict_files(listing.get("files", []))
        for name in listing.get("records", []):
            yield from self.predictor.predict_records(name)
        for name, reason in listing.get("unread", []):
            yield Prediction(path=text.escape_undecodable(name), error=reason)


def _count_results(rows: Iterator[Prediction], file_count: int, shards: set[str], location: str) -> Inferred:
    """Counts predictions and errors, and checks that all files are accounted for. A shard has many rows."""
    scored = 0
    failed = 0
    plain_files = 0
    returned_shards: set[str] = set()
    errors: list[str] = []
    for row in rows:
        path = row["path"] or ""
        row_shards = shards.intersection((path, path.rpartition("#")[0]))
        if row_shards:
            returned_shards |= row_shards
        else:
            plain_files += 1
        if "error" not in row:
            scored += 1
            continue
        failed += 1
        if len(errors) < _ERRORS_SHOWN:
            errors.append(f"{row['path']} ({row['error']})")
    returned = plain_files + len(returned_shards)
    if returned != file_count:
        raise TfmillError(f"Beam lost files: {file_count:,} were found, and {returned:,} came back.")
    if not scored:
        raise InputError(f"The model can score nothing in {location}: {short_list(errors)}.")
    notes = []
    if failed:
        problem = f"{counted(failed, 'items')} in {location} could not be scored, such as {short_list(errors)}."
        notes.append(f"{problem} The column error of {Inferred.TABLE} has each reason.")
    return Inferred(model=None, scored=scored, failed=failed, notes=notes)
