"""The layout of a work folder. docs/pipeline.md describes it for users."""

import os
from pathlib import Path

from tfmill.base import InputError
from tfmill.io import files

FORMAT = 1
MARKER = "tfmill-workdir.json"
_CLEARED = ("steps", "spans", "runs", "logs", "tfx")


class Workdir:
    def __init__(self, root: Path) -> None:
        self.root, self.serving = root, root / "serving"
        self.steps, self.spans, self.runs, self.logs, self.tfx = (root / name for name in _CLEARED)
        self.jobs = root / ".workers"  # where training's workers find their job
        self.features = root / ".features"  # of frozen backbones
        self.schema = root / "schema.pbtxt"  # the first pushed run's, which the user may edit
        self.sources = root / "sources"  # the names of the examples that each version was made from
        self.provenance = root / "provenance"  # by version, what must not leave with it
        self.predictions = root / "predictions"  # of batch scoring, unless infer.out names another place
        self.staging = root / ".pushing"  # the next version, until it is whole
        self.unannounced = root / "unannounced"  # the pushes that the webhook has not heard of

    @classmethod
    def at(cls, location: files.Location) -> "Workdir":
        return cls(files.path(location))

    def exists(self) -> bool:
        return (self.root / MARKER).exists()

    def create(self) -> None:
        """Makes the folder ours, unless it holds things that clearing old outputs could remove."""
        marker = self.root / MARKER
        taken = [part for part in _CLEARED if (self.root / part).exists()]
        if marker.exists():
            files.read_versioned(marker, FORMAT)
            if not files.is_remote(self.root) and not os.access(self.root, os.W_OK):
                raise InputError(
                    f"The work folder {self.root} is read-only. Allow writing, or choose another --workdir."
                )
            return
        if (legible := str(self.root).encode(errors="replace").decode()) != str(self.root):
            raise InputError(f"TFX needs a path in UTF-8, which {legible} is not. Choose another --workdir.")
        if taken:
            problem = f"{self.root} is not a tfmill work folder, and its {taken[0]}/ is in the way."
            raise InputError(f"{problem} Choose another --workdir.")
        try:
            files.write_json(marker, {"format": FORMAT})
        except OSError as error:
            raise InputError(f"Cannot use {self.root} as the work folder: {error.strerror}.") from error

    def run(self, run_id: str) -> Path:
        return self.runs / "".join(c if c.isalnum() else "-" for c in run_id)
