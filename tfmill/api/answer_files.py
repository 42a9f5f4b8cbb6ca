"""Where `predict` and `explain` write, and what they must never overwrite."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tfmill.api.asked import Asked
from tfmill.core.base import InputError, Unreadable, files
from tfmill.core.sources import tree
from tfmill.core.store import versions


def targets(found: Sequence[Asked], out: Path, place: Callable[[str, Path], Path]) -> list[Path]:
    """For each input, a file of its own."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out must name a folder.")
    taken = {os.path.realpath(files.path(path)): "an input" for _, path, _ in found if path}
    chosen = []
    for _, path, name in found:
        chosen.append(target := place(str(files.path(path)), out / name) if path else out / name)
        if (real := os.path.realpath(target)) in taken:
            advice = "Choose another --out, or give namesakes by the folder that holds them all."
            raise InputError(f"The answer for {path} would overwrite {taken[real]}: {target}", advice)
        taken[real] = f"that for {path}"
    return chosen


def claim(out: Path, chosen: Sequence[Path], version: versions.Version) -> None:
    """Refuses the folders of the model's data. A new one inside it gets a mark, so that it is never read as data."""
    data, workdir = files.path(str(version.card.recipe.get("data.path"))), version.folder.parent.parent
    if not data.is_dir() or (out / tree.ANSWERS).exists():
        return
    folders = [data]
    if not files.is_remote(data) and any(target.exists() for target in chosen):  # it may link to folders elsewhere
        with contextlib.suppress(InputError):
            folders += [data / folder for folder in {os.path.dirname(name) for name in tree.Tree.at(data, "").names}]
    homes = tuple({f"{spelt}/" for folder in folders for spelt in _spellings(folder)})
    if _is_in(out, (f"{workdir}/",)) and _is_in(workdir, homes):
        return
    if inside := next((target for target in chosen if _is_in(target, homes)), None):
        if not _is_in(out, homes) or (out.exists() and any(out.iterdir())):
            raise InputError(
                f"{inside.parent} is a folder of the data that this model was trained on. Choose another --out."
            )
        out.mkdir(parents=True, exist_ok=True)
        (out / tree.ANSWERS).touch()


def refuse_ground_truth(
    chosen: Sequence[Path], version: versions.Version, bits: int, answer: Callable[[int, Path], object]
) -> None:
    """Knows the model's targets by their pixels, should the data have moved. A perfect answer may replace itself."""
    from tfmill.core.conversion.encoding import digest_of
    from tfmill.core.formats import pictures

    def digest(file: Path) -> int | None:
        try:
            return digest_of(pictures.read(str(file), bits).pixels) >> 1
        except Unreadable:
            return None

    known = {*version.trained_on().tolist(), *version.scored_on().tolist()}
    for at, target in enumerate(chosen):
        if target.exists() and (old := digest(target)) in known:
            with files.temporary() as scratch:
                answer(at, scratch / target.name)
                if digest(scratch / target.name) not in (old, None):
                    raise InputError(
                        f"{target} is a target that this model was trained or scored on. Choose another --out."
                    )


def _spellings(path: Path) -> set[str]:
    return {str(path)} if files.is_remote(path) else {str(path), os.path.realpath(path)}


def _is_in(path: Path, homes: tuple[str, ...]) -> bool:
    return any(f"{spelt}/".startswith(homes) for spelt in _spellings(path))
