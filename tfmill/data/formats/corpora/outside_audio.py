"""The recordings beyond the data's folder that a corpus's lists may mean. `outside_files` adds those that exist.

Kaldi's lists seldom lie beside their audio, and Sphinx's lie in a folder beside it.
"""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Iterator

from tfmill.base import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import file_names
from tfmill.data.formats.common import documents
from tfmill.data.formats.corpora import kaldi_commands, lists
from tfmill.data.formats.tree import Tree

_MAX_DEPTH = 3  # of a data folder in its recipe, such as dump/raw/train


def paths_in(tree: Tree, data: Data) -> Iterator[str]:
    """Yields full paths, for each list of recordings in the tree, or for the one that the user pointed at."""
    for name in documents.candidates(tree, lists.KALDI_RECORDINGS, *lists.SPHINX_SUFFIXES):
        with contextlib.suppress(InputError):  # the reader will report it
            if name.endswith(lists.KALDI_RECORDINGS):
                yield from _kaldi_paths(tree, name, data)
            elif "/" not in name and name.lower().endswith(lists.SPHINX_SUFFIXES):
                yield from _sphinx_paths(tree, file_names.without_suffix(name) + lists.SPHINX_RECORDINGS, data)


def _kaldi_paths(tree: Tree, name: str, data: Data) -> Iterator[str]:
    """A relative path starts at the recipe's folder, which lies above the list's."""
    recordings = (kaldi_commands.parse(line.content) for line in lists.read_keyed(tree, name, data).values())
    paths = {recording.path for recording in recordings if recording and recording.path}
    yield from (os.path.normpath(path) for path in paths if os.path.isabs(path))
    relative = [path for path in paths if not os.path.isabs(path)]
    for depth in range(_MAX_DEPTH + 1):
        start = os.path.join(os.path.dirname(tree.file(name)), *[os.pardir] * depth)
        candidates = [os.path.normpath(os.path.join(start, path)) for path in relative]
        if any(map(os.path.isfile, candidates)):
            yield from candidates
            return


def _sphinx_paths(tree: Tree, name: str, data: Data) -> Iterator[str]:
    """The user pointed at etc/, or at a list in it."""
    files_by_stem = functools.cache(_files_by_stem)
    audio_folder = os.path.join(os.path.dirname(tree.root), "wav")
    for line in lists.read(tree, name, data):
        path = line.content.replace("\\", "/")
        for written in {path, path.split()[0]}:  # frames may follow it
            folder, stem = os.path.split(os.path.normpath(os.path.join(audio_folder, written)))
            yield from files_by_stem(folder).get(stem, ())


def _files_by_stem(folder: str) -> dict[str, list[str]]:
    by_stem = defaultdict(list)
    with contextlib.suppress(OSError):
        for base in os.listdir(folder):
            by_stem[file_names.without_suffix(base)].append(os.path.join(folder, base))
    return by_stem
