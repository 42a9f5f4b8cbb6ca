"""Writes a commit's archive: `python -m tests.store.old_releases.write COMMIT`, in a clone with its history.

An archive is written once, when its commit is released. If a test fails on it, today's code needs a migration.

The models are the built-in ones, since the order and the names of their weights are stored too. So that the archive is
small all the same, the data and the large weights are rounded to a few values, which compress well.
"""

import contextlib
import getpass
import json
import lzma
import os
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

from tests import making, making_targets
from tests.processes import ROOT, call
from tests.store.old_releases import DATASETS, NEUTRAL, OLD_HOME, OLD_PYTHON, archive

ROUNDING = '''\
import keras
import numpy as np


class Rounding(keras.callbacks.Callback):
    """After the last epoch, rounds each large variable to steps of about half its standard deviation."""

    def on_epoch_end(self, epoch, logs=None):
        if epoch + 1 < self.params["epochs"]:
            return
        for variable in [*self.model.weights, *self.model.optimizer.variables]:
            values = variable.numpy()
            if values.size > 4000 and values.std() > 0:
                step = 2 ** np.round(np.log2(values.std() / 2))
                variable.assign(np.round(values / step) * step + 0.0)  # the sum turns -0 into 0


def callback(folder):
    return Rounding()
'''
EXPECTED_TO_FAIL = {"refused", "failed"}


def make_dataset(name, folder):
    with_root = {"classification": making.class_folders, "restoration": making.pairs, "transcription": making.speech}
    in_data = {
        "audio": making_targets.sounded,
        "tagging": making_targets.tagged,
        "regression": making_targets.measured,
        "segmentation": making_targets.masked,
    }
    if name in with_root:
        with_root[name](folder)
    else:
        with contextlib.chdir(NEUTRAL):
            shutil.move(in_data[name](), folder)


def round_data(folder):
    for file in folder.rglob("*.png"):
        if file.parent.name != "drawn":  # masks hold ids
            step = 16 if "restoration" in file.parts else 64
            pixels = np.asarray(Image.open(file)) // step * step
            Image.fromarray(pixels).save(file, compress_level=0)  # the archive then shares them with the records
    for file in folder.rglob("*.wav"):
        waveform, rate = soundfile.read(file)
        soundfile.write(file, np.round(waveform * 8) / 8, rate, "PCM_16")


def prepare(commit):
    """Puts the commit's source, a link to this environment, the data and a user's code into the neutral folder."""
    source = NEUTRAL / "source"
    source.mkdir(parents=True)
    call("git", "archive", commit, "--output", source / "tree.tar", cwd=ROOT)
    call("tar", "-xf", "tree.tar", cwd=source)
    making.put(source / "pi_heif.py", "def register_heif_opener(**options): ...")  # it is imported, and no file is HEIC
    shutil.copy(Path(__file__).with_name("old_program.py"), NEUTRAL)
    (NEUTRAL / "venv").symlink_to(sys.prefix)

    for folder in ("data", "specs"):
        (OLD_HOME / folder).mkdir(parents=True)
    for name in DATASETS[commit]:
        make_dataset(name, OLD_HOME / "data" / name)
    spans = OLD_HOME / "data/spans"
    for number in (1, 2):
        making.class_folders(spans / f"span-{number}", counts=[("", 30)], seed=number)
    shutil.copy(spans / "span-1/bars/bars-1-0.png", spans / "span-2/dots/copy.png")
    round_data(OLD_HOME / "data")
    making.put(OLD_HOME / "rounding.py", ROUNDING)
    making.put(OLD_HOME / "net.py", making.NET)
    making.put(OLD_HOME / "helper.py", making.NET_HELPER)
    making.crontab(OLD_HOME)


def run_old_program(commit):
    environment = os.environ | {
        "PYTHONPATH": str(NEUTRAL / "source"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PATH": f"{OLD_HOME}/bin:{OLD_PYTHON.parent}:{os.environ['PATH']}",
        "TFMILL_CACHE": str(NEUTRAL / "cache"),
        "HF_HUB_OFFLINE": "1",
    }
    command = [OLD_PYTHON, "-P", NEUTRAL / "old_program.py", *DATASETS[commit]]
    with (OLD_HOME / "stdout").open("w") as stdout:
        subprocess.run(command, cwd=OLD_HOME, env=environment, stdout=stdout, check=True)
    printed = json.loads((OLD_HOME / "printed.json").read_text())
    failed = {label for label, result in printed.items() if result["status"]}
    assert failed == EXPECTED_TO_FAIL, failed


def prune():
    """Removes logs, which name the machine, and all checkpoints but one, which are large."""
    (OLD_HOME / "stdout").unlink()
    for log in OLD_HOME.glob("work/*/logs/*"):
        log.unlink()
    for output in OLD_HOME.glob("work/*/steps/Trainer/*"):
        shutil.rmtree(output / "logs", ignore_errors=True)
        if output.is_relative_to(OLD_HOME / "work/classification"):
            keep_last_checkpoint(output / "checkpoints")
        else:
            shutil.rmtree(output / "checkpoints", ignore_errors=True)
        forget_removed_files(output)


def keep_last_checkpoint(folder):
    steps = {file: int(file.name.split(".")[0].removeprefix("step-")) for file in folder.glob("step-*")}
    for file, step in steps.items():
        if step < max(steps.values()):
            file.unlink()


def forget_removed_files(output):
    """Takes them out of the step's manifest, so that the output does not count as damaged."""
    marker = json.loads((output / "step.json").read_text())
    for key in marker.keys() & {"files", "hashes"}:
        marker[key] = {name: value for name, value in marker[key].items() if (output / name).exists()}
    (output / "step.json").write_text(json.dumps(marker, indent=1))


def check_anonymous():
    private = [str(ROOT), sys.prefix, sys.base_prefix, f"{Path.home()}/."]
    private += [
        name for name in (socket.gethostname(), getpass.getuser()) if len(name) > 4
    ]  # shorter ones occur by chance
    for file in filter(Path.is_file, OLD_HOME.rglob("*")):
        content = bytes(file) + file.read_bytes()
        named = [text for text in private if text.encode() in content]
        assert not named, f"{file} names {named}"


def pack(commit):
    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    # Files of a kind lie side by side, where they compress best.
    entries = sorted(OLD_HOME.rglob("*"), key=lambda entry: (entry.suffix, entry))
    with tarfile.open(archive(commit), "w:xz", preset=9 | lzma.PRESET_EXTREME) as tar:
        for entry in entries:
            tar.add(entry, entry.relative_to(OLD_HOME), recursive=False, filter=without_owner)


def main(commit):
    prepare(commit)
    run_old_program(commit)
    prune()
    check_anonymous()
    pack(commit)
    shutil.rmtree(NEUTRAL)


if __name__ == "__main__":
    main(sys.argv[1])
