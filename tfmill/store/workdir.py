"""The layout of a work folder. docs/pipeline.md describes it for users."""

import os
from pathlib import Path

from tfmill.base import InputError
from tfmill.io import files

FORMAT = 1
MARKER = "tfmill-workdir.json"


class Workdir:
    """The paths in a work folder. Making this object touches no file; `create` does.

    Args:
        root: The work folder, on a disk or in a bucket.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.serving = root / "serving"  # the numbered versions
        self.steps = root / "steps"  # the step cache
        self.spans = root / "spans"  # the records of each span
        self.runs = root / "runs"  # each run's summary and report
        self.logs = root / "logs"
        self.tfx = root / "tfx"  # ML Metadata's database, and TFX's scratch files
        self.jobs = root / ".workers"  # where training's workers find their job
        self.features = root / ".features"  # the feature cache of frozen backbones
        self.schema = root / "schema.pbtxt"  # the first pushed run's, which the user may edit
        self.sources = root / "sources"  # the names of the examples that each version was made from
        self.provenance = root / "provenance"  # by version, what must not leave with it
        self.predictions = root / "predictions"  # of batch scoring, unless infer.out names another place
        self.staging = root / ".pushing"  # the next version, until it is complete
        self.unannounced = root / "unannounced"  # the pushes that the webhook has not heard of

    @classmethod
    def at(cls, location: files.Location) -> "Workdir":
        """Returns the work folder at a path or URL as a user gave it."""
        return cls(files.path(location))

    def exists(self) -> bool:
        """Returns whether the folder is one of tfmill's."""
        return (self.root / MARKER).exists()

    def create(self) -> None:
        """Makes the folder a work folder, or checks that it is one that can be used.

        Raises:
            InputError: If it cannot be written to, has a newer format, or holds things of the user's that clearing
                old outputs could remove.
        """
        if self.exists():
            files.read_versioned(self.root / MARKER, FORMAT)
            self._check_writable()
            return
        self._check_utf8()
        self._check_nothing_in_the_way()
        try:
            files.write_json(self.root / MARKER, {"format": FORMAT})
        except OSError as error:
            raise InputError(f"Cannot use {self.root} as the work folder: {error.strerror}.") from error

    def run(self, run_id: str) -> Path:
        """Returns the folder of the run with that id."""
        return self.runs / "".join(character if character.isalnum() else "-" for character in run_id)

    def _check_writable(self) -> None:
        if not files.is_remote(self.root) and not os.access(self.root, os.W_OK):
            raise InputError(f"The work folder {self.root} is read-only. Allow writing, or choose another --workdir.")

    def _check_utf8(self) -> None:
        legible = str(self.root).encode(errors="replace").decode()
        if legible != str(self.root):
            raise InputError(f"TFX needs a path in UTF-8, which {legible} is not. Choose another --workdir.")

    def _check_nothing_in_the_way(self) -> None:
        for cleared in (self.steps, self.spans, self.runs, self.logs, self.tfx):
            if cleared.exists():
                problem = f"{self.root} is not a tfmill work folder, and its {cleared.name}/ is in the way."
                raise InputError(f"{problem} Choose another --workdir.")
