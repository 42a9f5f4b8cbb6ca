"""The commands that look at data, and train nothing."""

import argparse

from tfmill import api, stack
from tfmill.base import counted, some
from tfmill.cli.common import DATA, SET, Outcome, command, option, overrides, table, typed

_ROWS, _SUSPECTS = 30, 10
_OUT = option("--out", metavar="FILE", help="the recipe to write (default: NAME.toml)")
_FORCE = option("--force", action="store_true", help="replace the file if it exists")
_RECORDS = option("--out", required=True, metavar="DIR", help="gets a folder of shards for each split")


@command("write a commented recipe that fits the data", DATA, _OUT, _FORCE, SET)
def init(arguments: argparse.Namespace) -> Outcome:
    settings = overrides(arguments)
    recipe = api.load_recipe(arguments.data, settings=settings)
    with stack.checked():
        from tfmill.api import starting

        result = starting.write(recipe, set(settings), arguments.out, arguments.force)
    file = typed(result["recipe"])
    return Outcome(result, [f"Found     {result['found']}", f"Wrote     {file}", f"Next      tfmill run {file}"])


@command("check the data's health, without training", DATA, SET)
def check(arguments: argparse.Namespace) -> Outcome:
    from tfmill.data.quality.findings import Health

    health = Health(**api.check(arguments.data, settings=overrides(arguments)))
    names = list(next(iter(health.counts.values()), ()))
    rows = [[name, *(f"{split[name]:,}" for split in health.counts.values())] for name in names[:_ROWS]]
    rows += [["..."] * len(rows[0])] if names[_ROWS:] else []
    lines = [
        *table([["", *health.examples], *rows, ["all", *(f"{n:,}" for n in health.examples.values())]]),
        *(f"{name.replace('_', ' ').capitalize():<9} {text}" for name, text in health.facts().items()),
        *(f"Warning   {note}" for note in health.warnings),
        *(f"{'STOP' if kind in health.stops else 'Finding':<10}{text}" for kind, text in health.findings.items()),
    ]
    doubts = [
        f"Suspect   {one.path} is labelled {one.label}, and looks like {one.suggested}."
        for one in health.suspect_labels
    ]
    lines += doubts[:_SUSPECTS] + [f"          and {len(doubts) - _SUSPECTS:,} more"] * (len(doubts) > _SUSPECTS)
    if health.no_class:
        lines.append(f"No class  Unlike all other training images: {some(health.no_class)}.")
    lines += ["Note      Only training images are ranked; a run's report shows the held-out ones."] * bool(doubts)
    lines += [f"Note      {health.label_note}"] * bool(health.label_note)
    has_items = health.findings or doubts or health.no_class
    lines += ["Next      --json lists every item"] if has_items else ["No findings."] * (not health.warnings)
    return Outcome(health.to_dict(), lines, 2 if health.stops else 0)


@command("only write the TFRecords", DATA, _RECORDS, SET)
def convert(arguments: argparse.Namespace) -> Outcome:
    result = api.convert(arguments.data, arguments.out, settings=overrides(arguments))
    wrote = f"Wrote     {counted(sum(result['examples'].values()), 'records')} to {result['out']}"
    return Outcome(result, [wrote, f"Next      in Python: tfmill.dataset({arguments.out!r}, 'train')"])
