"""The layout of a work folder. docs/pipeline.md describes it for users."""

from dataclasses import dataclass
from pathlib import Path

from tfmill.core.base import files
from tfmill.core.base.errors import InputError

FORMAT = 1
MARKER = "tfmill-workdir.json"
_PARTS = ("serving", "steps", "spans", "runs", "logs", "tfx")


@dataclass(frozen=True)
class Workdir:
    root: Path

    @classmethod
    def at(cls, location: str) -> "Workdir":
        return cls(files.path(location))

    def create(self) -> None:
        """Makes the folder ours, unless it holds things that clearing old outputs could remove."""
        marker = self.root / MARKER
        taken = [part for part in _PARTS if part != "serving" and (self.root / part).exists()]
        if marker.exists():
            files.read_versioned(marker, FORMAT)
            return
        if taken:
            raise InputError(
                f"{self.root} is not a tfmill work folder, and its {taken[0]}/ is in the way. Choose another --workdir."
            )
        try:
            files.write_json(marker, {"format": FORMAT})
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"Cannot use {self.root} as the work folder: {error.strerror}.") from error

    @property
    def serving(self) -> Path:
        return self.root / "serving"

    @property
    def steps(self) -> Path:
        return self.root / "steps"

    @property
    def spans(self) -> Path:
        return self.root / "spans"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def tfx(self) -> Path:
        return self.root / "tfx"

    @property
    def meeting(self) -> Path:
        """Where training's workers find their job."""
        return self.root / ".workers"

    def run(self, run_id: str) -> Path:
        return self.runs / "".join(c if c.isalnum() else "-" for c in run_id)
