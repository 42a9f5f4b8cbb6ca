import argparse
import sys
from typing import Any

from tfmill import api
from tfmill.cli.commands import common
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console
from tfmill.core.base.errors import InputError

HELP = "look inside a checkpoint, a model or TFRecords"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH")
    one = parser.add_mutually_exclusive_group()
    one.add_argument("--tensor", metavar="NAME", help="print all of one tensor's values")
    one.add_argument("--diff", metavar="OTHER", help="show what differs in another checkpoint")
    one.add_argument("--pictures", metavar="DIR", help="write the first pictures of TFRecords here")
    parser.add_argument("--save", metavar="FILE.npy", help="with --tensor: save the values instead")
    parser.add_argument("--filter", metavar="PATTERN", help="only names that hold this; * and ? work")
    parser.add_argument("--stats", action="store_true", help="add each tensor's range, mean and count of NaN")
    parser.add_argument("--count", type=int, default=16, help="how many pictures to write (default: 16)")
    common.add_settings(parser)


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    if arguments.save and not arguments.tensor:
        raise InputError("--save needs --tensor NAME.")
    if arguments.tensor:
        return _tensor(arguments)
    if arguments.diff:
        result = api.diff(arguments.path, arguments.diff, pattern=arguments.filter)
        return Outcome(result, _difference(result))
    result = api.inspect(
        arguments.path,
        pattern=arguments.filter,
        stats=arguments.stats,
        pictures=arguments.pictures,
        count=arguments.count,
        settings=common.settings(arguments),
    )
    return Outcome(result, _listing(result) if "tensors" in result else _records(result))


def _tensor(arguments: argparse.Namespace) -> Outcome:
    import numpy as np

    from tfmill.api.inspection import tensors
    from tfmill.core.base import files

    values = api.read_tensor(arguments.path, arguments.tensor)
    dtype = "string" if values.dtype.kind in "OS" else values.dtype.name
    about = {"name": arguments.tensor, "dtype": dtype, "shape": list(values.shape), **tensors.statistics(values)}
    title = f"{arguments.tensor}  {dtype}  {about['shape']}  {_figures(about)}"
    if arguments.save:
        file = files.path(arguments.save)
        file.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(file) as partial, partial.open("wb") as stream:
            np.save(stream, values.astype(bytes) if dtype == "string" else tensors.widened(values), allow_pickle=False)
        return Outcome(about | {"saved": str(file)}, f"{title}\nWrote {file}")
    if arguments.json:
        return Outcome(about | {"values": tensors.plain(values)}, "")
    shown = np.array2string(tensors.widened(values), 120, threshold=sys.maxsize, floatmode="unique")
    return Outcome(None, f"{title}\n{shown}")


def _figures(tensor: dict[str, Any]) -> str:
    figures = [f"{key} {tensor[key]:.4g}" for key in ("min", "max", "mean", "std") if tensor.get(key) is not None]
    return "  ".join(
        figures
        + [f"<-- {tensor[key]:,} {name}" for key, name in (("nan", "NaN"), ("inf", "infinite")) if tensor.get(key)]
    )


def _listing(result: dict[str, Any]) -> str:
    rows = [[t["name"], t.get("variable", ""), t["dtype"], t["shape"], _figures(t)] for t in result["tensors"]]
    lines = [
        result["format"],
        common.table(rows),
        f"{result['total_tensors']:,} tensors, {result['total_values']:,} values",
    ]
    for name, signature in result.get("signatures", {}).items():
        sides = (", ".join(f"{key} {t['dtype']}{t['shape']}" for key, t in side.items()) for side in signature.values())
        lines.append(f"signature {name}: {' -> '.join(sides)}")
    return "\n".join(filter(None, lines))


def _records(result: dict[str, Any]) -> str:
    rows = [["records", name, f"{count:,}"] for name, count in result["counts"].items()]
    rows += [["feature", f"{one['name']} ({one['type']})", f"{one['records']:,}"] for one in result["features"]]
    rows += [
        ["class", name, f"{count:,}  {count / result['records']:.1%}"] for name, count in result["classes"].items()
    ]
    rows += [["wrote", file, ""] for file in result.get("pictures", [])]
    return f"TFRecords: {result['records']:,} records in {result['files']:,} files\n{common.table(rows)}"


def _difference(result: dict[str, Any]) -> str:
    rows = [
        [
            "changed",
            one["name"],
            f"{one['first']} -> {one['second']}"
            if "first" in one
            else f"{one['values_changed']:,} values, by up to {one['max_difference']}",
        ]
        for one in result["changed"]
    ]
    rows += [
        [side.replace("_", " "), name, ""] for side in ("only_in_first", "only_in_second") for name in result[side]
    ]
    return f"{common.table(rows)}\n{result['equal']:,} tensors are equal".lstrip()
