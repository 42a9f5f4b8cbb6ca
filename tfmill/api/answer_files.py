"""Where `predict` and `explain` write the answers that are files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmill.api.asked import Asked
from tfmill.base import InputError, events, some
from tfmill.data.formats import tree
from tfmill.io import files
from tfmill.io.outputs import Outputs
from tfmill.store.versions import Version

Naming = Callable[[str, Path], Path]  # from an input's file and its name below --out, to its answer's file


@dataclass(frozen=True)
class AnswerFiles:
    """A task writes each answer to its draft, and `deliver` moves that to its target."""

    drafts: list[Path]
    targets: list[Path]
    outputs: Outputs

    def deliver(self, at: int) -> str:
        self.outputs.write(self.targets[at], self.drafts[at].read_bytes())
        self.drafts[at].unlink()
        return str(self.targets[at])


@contextlib.contextmanager
def planned(found: Sequence[Asked], out: Path, naming: Naming, version: Version | None) -> Iterator[AnswerFiles]:
    """Refuses before any answer is made. An exported file has no `version`, and so does not know its data."""
    targets, outputs = _targets(found, out, naming), Outputs("--out")
    if version:
        _keep_out_of_the_data(out, targets, version)
    outputs.check(targets)
    if there := [str(target) for target in targets if target.exists()]:
        events.listener().say(f"Replacing {some(there, 3)}")
    with files.temporary() as scratch:
        yield AnswerFiles([scratch / str(at) for at in range(len(targets))], targets, outputs)


def _targets(found: Sequence[Asked], out: Path, naming: Naming) -> list[Path]:
    """For each input, a file of its own."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out must name a folder.")
    taken = {_resolved(files.path(path)): "an input" for _, path, _ in found if path}
    chosen = []
    for _, path, name in found:
        chosen.append(target := naming(str(files.path(path)), out / name) if path else out / name)
        if (real := _resolved(target)) in taken:
            advice = "Choose another --out, or give namesakes by the folder that holds them all."
            raise InputError(f"The answer for {path} would overwrite {taken[real]}: {target}", advice)
        taken[real] = f"that for {path}"
    return chosen


def _keep_out_of_the_data(out: Path, chosen: Sequence[Path], version: Version) -> None:
    """Refuses the folders of the model's data. A new one inside it gets a mark, so that it is never read as data."""
    if not version.provenance.data_path or (out / tree.ANSWERS).exists():
        return
    data, workdir = files.path(version.provenance.data_path), version.folder.parent.parent
    homes = tuple(f"{spelt}/" for spelt in _spellings(data))
    if not data.is_dir() or (_is_in(out, (f"{workdir}/",)) and _is_in(workdir, homes)):
        return
    if inside := next((target for target in chosen if _is_in(target, homes)), None):
        if not _is_in(out, homes) or (out.exists() and any(out.iterdir())):
            raise InputError(
                f"{inside.parent} is a folder of the data that this model was trained on. Choose another --out."
            )
        out.mkdir(parents=True, exist_ok=True)
        (out / tree.ANSWERS).write_bytes(b"")


def _resolved(path: Path) -> str:
    return str(path) if files.is_remote(path) else os.path.realpath(path)


def _spellings(path: Path) -> set[str]:
    return {str(path), _resolved(path)}


def _is_in(path: Path, homes: tuple[str, ...]) -> bool:
    return any(f"{spelt}/".startswith(homes) for spelt in _spellings(path))
