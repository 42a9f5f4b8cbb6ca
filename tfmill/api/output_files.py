"""Where `predict` and `explain` write the predictions that are files, such as masks and saliency maps."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmill.api import out_folder
from tfmill.api.inputs import Input
from tfmill.base import InputError, events, short_list
from tfmill.io import files, temp_folders
from tfmill.io.outputs import Outputs
from tfmill.store.versions import Version

Naming = Callable[[str, Path], Path]  # from an input's file and its name below --out, to its prediction's file


@dataclass(frozen=True)
class OutputFiles:
    """The files for a list of inputs. A model writes each prediction to its draft, and `deliver` moves that."""

    drafts: list[Path]
    targets: list[Path]
    outputs: Outputs
    summaries: list[Path]  # the files that are about all the inputs

    def deliver(self, index: int) -> str:
        """Moves one input's draft to its target, and returns the target's path."""
        self.outputs.write(self.targets[index], self.drafts[index].read_bytes())
        self.drafts[index].unlink()
        return str(self.targets[index])


@contextlib.contextmanager
def plan(
    inputs: Sequence[Input], out: Path, naming: Naming, version: Version | None, summary_names: Sequence[str] = ()
) -> Iterator[OutputFiles]:
    """Chooses a file for each input, and checks them all before any prediction is made.

    Args:
        inputs: What the predictions are for.
        out: The output folder.
        naming: Gives the file for an input that is itself a file.
        version: The model, whose training data is protected. None for an exported file, which does not know its data.
        summary_names: Of further files in the output folder.

    Raises:
        InputError: A file would overwrite an input, another prediction, the training data or a file of the user's.
    """
    out_folder.require_folder(out)
    targets = _choose_targets(inputs, out, naming)
    summaries = [out / name for name in summary_names]
    if version:
        out_folder.protect_training_data(out, targets + summaries, version)
    outputs = Outputs("--out")
    outputs.check(targets + summaries)
    existing = [str(target) for target in targets + summaries if target.exists()]
    if existing:
        events.listener().say(f"Replacing {short_list(existing, 3)}")
    with temp_folders.for_block() as scratch:
        drafts = [scratch / str(index) for index in range(len(targets))]
        yield OutputFiles(drafts, targets, outputs, summaries)


def _choose_targets(inputs: Sequence[Input], out: Path, naming: Naming) -> list[Path]:
    occupants = {out_folder.real_path(files.path(entry.path)): "an input" for entry in inputs if entry.path}
    targets = []
    for entry in inputs:
        target = out / entry.output_name
        if entry.path:
            target = naming(str(files.path(entry.path)), target)
        real_target = out_folder.real_path(target)
        if real_target in occupants:
            problem = f"The prediction for {entry.path} would overwrite {occupants[real_target]}: {target}"
            advice = "Choose another --out, or give files of the same name by the folder that holds them all."
            raise InputError(problem, advice)
        occupants[real_target] = f"that for {entry.path}"
        targets.append(target)
    return targets
