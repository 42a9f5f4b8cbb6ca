"""A line in the user's crontab. The work folder keeps the settings that it runs with."""

import dataclasses
import datetime
import os
import re
import shlex
import shutil
import subprocess
import sys
import zoneinfo

import tomlkit

from tfmill.base import InputError, TfmillError
from tfmill.config import secrecy
from tfmill.config.recipe import FORMAT, Recipe
from tfmill.io import files
from tfmill.pipelines.schedulers import When
from tfmill.store import reuse
from tfmill.store.workdir import Workdir


def apply(recipe: Recipe, when: When | None) -> bool:
    if not shutil.which("crontab"):
        raise InputError("This machine has no crontab command. Install cron, or choose another --runner.")
    mark = f"# tfmill {reuse.digest(recipe.workdir)[:12]}"
    listed = _crontab("-l")
    if listed.returncode and "no crontab" not in listed.stderr.lower():  # never overwrite what could not be read
        raise TfmillError(f"crontab -l failed: {listed.stderr.strip()}")
    kept, found = re.subn(rf"(?ms)^{mark} begin\n.*?^{mark} end\n", "", listed.stdout.rstrip("\n") + "\n")
    entry = f"{mark} begin\n{_lines(recipe, when, kept)}\n{mark} end\n" if when else ""
    if (when or found) and (written := _crontab("-", kept.lstrip("\n") + entry)).returncode:
        raise TfmillError(f"crontab refused the schedule: {written.stderr.strip()}")
    return bool(found)


def _lines(recipe: Recipe, when: When, others: str) -> str:
    workdir = Workdir.at(recipe.workdir)
    if files.is_remote(workdir.root) or re.search(r"[\x00-\x1f\x7f\\]", recipe.workdir):
        needed = "a work folder on this machine, with no line break, control character or backslash in its path"
        raise InputError(f"A crontab line needs {needed}.")
    needs_zone = when.zone is not None and not _is_the_systems(when.zone)
    if needs_zone and "cronie" not in _crontab("-V").stdout:
        advice = "Give the time in that zone, and leave --time-zone out."
        raise InputError(f"This machine's cron goes by the system's time zone, which is not {when.zone}. {advice}")
    workdir.create()
    workdir.logs.mkdir(exist_ok=True)
    for_this_machine = dataclasses.replace(recipe, cloud=dataclasses.replace(recipe.cloud, env={}))
    settings = for_this_machine.settings(secrecy.revealed)  # cron starts a command with hardly any variables
    file = workdir.root / "scheduled.toml"
    with files.replacing(file, is_private=True) as partial:
        partial.write_text(tomlkit.dumps({"format": FORMAT, "name": recipe.name, **settings}), encoding="utf-8")
    arguments = ["run", str(file), "--workdir", recipe.workdir, "--no-wait"]
    command = shlex.join([sys.executable, "-P", "-m", "tfmill", *arguments])
    line = f"{when.cron} {command} > {shlex.quote(str(workdir.logs / 'last-tick.txt'))} 2>&1".replace("%", "\\%")
    before = ['CRON_TZ=""', *re.findall(r"(?m)^CRON_TZ=.*$", others)][-1]
    return f"CRON_TZ={when.zone}\n{line}\n{before}" if needs_zone else line


def _is_the_systems(zone: str) -> bool:
    months = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(days) for days in range(0, 365, 7))
    return all(day.astimezone(zoneinfo.ZoneInfo(zone)).utcoffset() == day.astimezone().utcoffset() for day in months)


def _crontab(argument: str, content: str = "") -> subprocess.CompletedProcess[str]:
    """In bytes, since text mode would turn a carriage return in any line into the start of a new one."""
    done = subprocess.run(["crontab", argument], input=os.fsencode(content), capture_output=True)
    return subprocess.CompletedProcess(done.args, done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))
