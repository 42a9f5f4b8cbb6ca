"""What earlier commits of tfmill stored: an archive for each commit, and the script that wrote it."""

import base64
import json
import re
import shutil
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

FIRST_RELEASE = "843ede0"
SECOND_RELEASE = "cb522b7"
# By commit, the data sets that it has a task for. `audio` is classification, and the others are named for their task.
DATASETS = {
    FIRST_RELEASE: ("classification", "restoration", "transcription"),
    SECOND_RELEASE: (
        "classification",
        "audio",
        "tagging",
        "regression",
        "segmentation",
        "restoration",
        "transcription",
    ),
}
NEUTRAL = Path("/tmp/tfmill-stored")  # where the archives were written; no path in them says anything of a machine
OLD_HOME = NEUTRAL / "home"
OLD_BUCKET = "gs://bucket/root"  # the pipeline root of the specs
OLD_PYTHON = NEUTRAL / "venv/bin/python"


def archive(commit):
    return Path(__file__).with_name(f"{commit}.tar.xz")


def unpack(commit, folder):
    with tarfile.open(archive(commit)) as tar:
        tar.extractall(folder, filter="data")
    return folder


@dataclass(frozen=True)
class Release:
    """A copy of all that one commit stored.

    It holds `data/NAME`, `NAME.toml`, `records/NAME`, `work/NAME`, `predicted/NAME`, `scheduled/NAME` and
    `specs/NAME-RUNNER.json` for each data set, `work/history`, `work/spans`, and the crontab as `table`.
    """

    commit: str
    home: Path

    @classmethod
    def copy(cls, commit, unpacked, home):
        """Copies an unpacked archive, and points its recipes, schedules, specs, summaries and cards at the copy."""
        shutil.copytree(unpacked, home, dirs_exist_ok=True)
        for file in [home / "table", home / "bin/crontab", *home.rglob("*.toml"), *home.rglob("*.json")]:
            is_step_output = re.match(r"work/\w+/(steps|spans)/", str(file.relative_to(home)))  # their bytes are hashed
            if not is_step_output:
                text = file.read_text().replace(str(OLD_PYTHON), sys.executable)
                file.write_text(text.replace(str(OLD_HOME), str(home)))
        return cls(commit, home)

    def command(self, label):
        """The arguments of one of the commands in `old_program.py`."""
        return self._record(label)["arguments"]

    def printed(self, label):
        """The JSON that the old commit printed for that command."""
        return self._record(label)["json"]

    def local_spec(self, name, runner):
        """A compiled spec or CronJob, with the folder `root` in place of its bucket, so that it can be run here."""

        def relocate(text):
            text = text.replace(OLD_BUCKET, f"file://{self.home}/root").replace(str(OLD_HOME), str(self.home))
            assert "gs://" not in text
            return text

        spec = json.loads(relocate((self.home / f"specs/{name}-{runner}.json").read_text()))
        if runner == "kubernetes":  # its recipe is in base64
            (container,) = spec["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
            recipe = base64.b64decode(container["command"][-1]).decode()
            container["command"][-1] = base64.b64encode(relocate(recipe).encode()).decode()
        return spec

    def _record(self, label):
        return json.loads((self.home / "printed.json").read_text())[label]
