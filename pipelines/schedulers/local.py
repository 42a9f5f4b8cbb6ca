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
from pathlib import Path

import tomlkit

from tfmill.base import InputError, TfmillError
from tfmill.config import secrecy
from tfmill.config.recipe import FORMAT, Recipe
from tfmill.io import files
from tfmill.pipelines.schedulers.cron import CronSchedule
from tfmill.store import reuse
from tfmill.store.workdir import Workdir


def apply(recipe: Recipe, schedule: CronSchedule | None) -> bool:
    """Sets or removes the work folder's entry in the crontab, and returns whether it had one."""
    if not shutil.which("crontab"):
        raise InputError("This machine has no crontab command. Install cron, or choose another --runner.")
    marker = f"# tfmill {reuse.digest(recipe.workdir)[:12]}"
    other_lines, old_entries = re.subn(rf"(?ms)^{marker} begin\n.*?^{marker} end\n", "", _read_crontab())
    entry = ""
    if schedule:
        _check_workdir(recipe)
        needs_zone = _needs_zone_line(schedule.zone)
        lines = _command_line(recipe, schedule, _save_recipe(recipe))
        if needs_zone:
            lines = f"CRON_TZ={schedule.zone}\n{lines}\n{_last_zone_line(other_lines)}"
        entry = f"{marker} begin\n{lines}\n{marker} end\n"
    if entry or old_entries:
        _write_crontab(other_lines.lstrip("\n") + entry)
    return bool(old_entries)


def _check_workdir(recipe: Recipe) -> None:
    if files.is_remote(Workdir.at(recipe.workdir).root) or re.search(r"[\x00-\x1f\x7f\\]", recipe.workdir):
        needed = "a work folder on this machine, with no line break, control character or backslash in its path"
        raise InputError(f"A crontab line needs {needed}.")


def _save_recipe(recipe: Recipe) -> Path:
    """Writes the recipe into the work folder, with its secrets: cron starts a command with hardly any variables."""
    workdir = Workdir.at(recipe.workdir)
    workdir.create()
    workdir.logs.mkdir(exist_ok=True)
    for_this_machine = dataclasses.replace(recipe, cloud=dataclasses.replace(recipe.cloud, env={}))
    settings = for_this_machine.settings(secrecy.reveal)
    file = workdir.root / "scheduled.toml"
    with files.atomic_write(file, is_private=True) as partial:
        partial.write_text(tomlkit.dumps({"format": FORMAT, "name": recipe.name, **settings}), encoding="utf-8")
    return file


def _command_line(recipe: Recipe, schedule: CronSchedule, recipe_file: Path) -> str:
    arguments = ["run", str(recipe_file), "--workdir", recipe.workdir, "--no-wait"]
    command = shlex.join([sys.executable, "-P", "-m", "tfmill", *arguments])
    log = shlex.quote(str(Workdir.at(recipe.workdir).logs / "last-tick.txt"))
    return f"{schedule.cron} {command} > {log} 2>&1".replace("%", "\\%")  # cron reads % as a line break


def _needs_zone_line(zone: str | None) -> bool:
    """Whether the schedule needs CRON_TZ, which only cronie reads."""
    if zone is None or _is_system_zone(zone):
        return False
    if "cronie" not in _crontab("-V").stdout:
        advice = "Give the time in that zone, and leave --time-zone out."
        raise InputError(f"This machine's cron goes by the system's time zone, which is not {zone}. {advice}")
    return True


def _is_system_zone(zone: str) -> bool:
    """Whether it has the system's offset in each week of the coming year."""
    now = datetime.datetime.now(datetime.UTC)
    moments = (now + datetime.timedelta(days) for days in range(0, 365, 7))
    time_zone = zoneinfo.ZoneInfo(zone)
    return all(moment.astimezone(time_zone).utcoffset() == moment.astimezone().utcoffset() for moment in moments)


def _last_zone_line(crontab: str) -> str:
    """The line that puts the time zone back, for entries that the user adds below ours."""
    zone_lines: list[str] = re.findall(r"(?m)^CRON_TZ=.*$", crontab)
    return zone_lines[-1] if zone_lines else 'CRON_TZ=""'


def _read_crontab() -> str:
    result = _crontab("-l")
    if result.returncode and "no crontab" not in result.stderr.lower():  # never overwrite what could not be read
        raise TfmillError(f"crontab -l failed: {result.stderr.strip()}")
    return result.stdout.rstrip("\n") + "\n"


def _write_crontab(content: str) -> None:
    result = _crontab("-", content)
    if result.returncode:
        raise TfmillError(f"crontab refused the schedule: {result.stderr.strip()}")


def _crontab(argument: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    # In bytes, since text mode would turn a carriage return in any line into the start of a new one.
    done = subprocess.run(["crontab", argument], input=os.fsencode(stdin), capture_output=True)
    return subprocess.CompletedProcess(done.args, done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))
