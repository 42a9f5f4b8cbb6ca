"""Divides unlabelled data into parts for Beam, and checks that every file comes back with an answer or an error."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmill import tasks
from tfmill.base import InputError, TfmillError, counted, events, some, text
from tfmill.config.recipe import Recipe
from tfmill.data.formats import tfrecords
from tfmill.data.formats.tree import ANSWERS, Tree
from tfmill.io import archives, files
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
_ROWS = ".rows"  # the table's rows of each finished part
_HIDDEN, _PACKED = "it is hidden by a dot, and was not read", "it is an archive; unpack it, or name it in infer.path"


def infer(version: Version, location: str, recipe: Recipe, folder: Path) -> Inferred:
    """If `folder` holds the parts of an attempt that was cut short, only the others are scored."""
    serving = tasks.restore(version.card).model
    (folder / ANSWERS).write_bytes(b"")  # should infer.out lie inside the data
    with contextlib.ExitStack() as stack:
        is_unshared = files.is_remote(folder) and recipe.beam.runner == "local"
        scratch = stack.enter_context(files.temporary()) if is_unshared else folder / ".scratch"
        files.remove(scratch)
        stack.callback(files.remove, scratch)
        tree = _tree(location, recipe.workdir, scratch)
        shards, model = tfrecords.shards(tree), stack.enter_context(SavedModelSession(version.folder))
        sizes = _divide(tree, shards, serving, scratch)
        if done := len(list((folder / _ROWS).glob("[0-9]*.jsonl"))):
            events.listener().say(f"Resuming  after {done:,} of {counted(len(sizes), 'parts')}.")
        asker = BatchPredictor(model, serving, tree.root, str(folder / "pictures"), recipe.data)
        parts.run(_Work(asker, str(folder), str(scratch), len(sizes)), sizes, scratch, recipe.beam, "Scoring files")

    def rows() -> Iterator[Prediction]:
        return writing.read_rows(_rows_of(folder, part) for part in range(len(sizes)))

    try:
        result = _counted(rows(), len(tree.names) + len(tree.hidden), set(map(text.encodable, shards)), location)
    except InputError:  # nothing was scored, so nothing is worth keeping
        files.remove(folder)
        raise
    prediction_table.write(rows, folder / Inferred.TABLE)
    files.remove(folder / _ROWS)
    return result.replace(model=str(version.folder))


def _rows_of(folder: Path, part: int) -> Path:
    return folder / _ROWS / f"{part}.jsonl"


def _tree(location: str, workdir: str, scratch: Path) -> Tree:
    if archives.is_archive(place := files.path(location)):
        archives.unpack(place, place := scratch / "unpacked")
    if (tree := Tree.at(place, location, [workdir])).focus:
        raise InputError(f"{location} is a table. To score the files that it lists, name their folder.")
    if not tree.names:
        raise InputError(f"{location} holds no files to score.")
    return tree


def _divide(tree: Tree, shards: list[str], serving: Model[Any, Any], scratch: Path) -> list[int]:
    """Writes each part's list, and returns how many files each has. A file of records is a part by itself."""
    unread = {name: _PACKED for name in tree.names if name.lower().endswith(archives.SUFFIXES) and name not in shards}
    apart, taken = {*shards, *unread}, set[str]()
    unread |= dict.fromkeys(tree.hidden, _HIDDEN)

    def answer_name(name: str) -> str:
        """a.heic and a.png would both be answered as a.png."""
        if not serving.WRITES_FILES:
            return ""
        wanted = serving.output_file(tree.file(name), Path(name))
        taken.add(chosen := f"{name}{wanted.suffix}" if str(wanted) in taken else str(wanted))
        return chosen

    plain = ([name, answer_name(name)] for name in tree.names if name not in apart)
    lists = itertools.chain[tuple[str, list[Any]]](
        (("files", part) for part in iter(lambda: list(itertools.islice(plain, _PART_FILES)), [])),
        (("records", [name]) for name in shards),
        [("unread", list(unread.items()))] * bool(unread),
    )
    sizes: list[int] = []
    for kind, entries in lists:
        files.write_json(scratch / f"{len(sizes)}.json", {kind: entries})
        sizes.append(len(entries))
    return sizes


@dataclass(frozen=True)
class _Work:
    asker: BatchPredictor
    folder: str
    scratch: str
    count: int

    def __call__(self, part: int) -> None:
        scratch, rows = files.path(self.scratch), _rows_of(files.path(self.folder), part)
        if rows.exists():
            return
        given = files.read_json(scratch / f"{part}.json")
        answers = itertools.chain(
            self.asker.about_files(given.get("files", [])),
            *map(self.asker.about_records, given.get("records", [])),
            (Prediction(path=text.encodable(name), error=why) for name, why in given.get("unread", [])),
        )
        shard = files.path(self.folder) / f"prediction_logs-{part:05d}-of-{self.count:05d}.gz"
        writing.write_part(answers, shard, rows, scratch)


def _counted(rows: Iterator[Prediction], expected: int, shards: set[str], location: str) -> Inferred:
    scored = failed = plain = 0
    heard_of, problems = set(), list[str]()
    for row in rows:
        path = row["path"] or ""
        if shard := shards.intersection((path, path.rpartition("#")[0])):
            heard_of |= shard
        plain += not shard
        scored, failed = scored + ("error" not in row), failed + ("error" in row)
        if "error" in row and len(problems) < 3:
            problems.append(f"{row['path']} ({row['error']})")
    if plain + len(heard_of) != expected:
        raise TfmillError(f"Beam lost files: {expected:,} were found, and {plain + len(heard_of):,} came back.")
    if not scored:
        raise InputError(f"The model can score nothing in {location}: {some(problems)}.")
    note = f"{counted(failed, 'items')} in {location} could not be scored, such as {some(problems)}."
    notes = [f"{note} The column error of {Inferred.TABLE} has each reason."] * bool(failed)
    return Inferred(model=None, scored=scored, failed=failed, notes=notes)
