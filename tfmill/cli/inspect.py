"""The command that looks inside files."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfmill import api
from tfmill.base import InputError, counted
from tfmill.cli.common import SET, Outcome, command, either, option, overrides, table
from tfmill.io import files
from tfmill.io.outputs import Outputs

if TYPE_CHECKING:
    from tfmill.api.inspection import examples, tensors


@command(
    "look inside a checkpoint, a model or TFRecords",
    option("path", metavar="PATH"),
    either(
        option("--tensor", metavar="NAME", help="print all of one tensor's values"),
        option("--diff", metavar="OTHER", help="show what differs in another checkpoint"),
        option("--pictures", metavar="DIR", help="write the first images of TFRecords here"),
    ),
    option("--save", metavar="FILE.npy", help="with --tensor: save the values instead"),
    option("--filter", metavar="PATTERN", help="only names that hold this; * and ? work"),
    option("--stats", action="store_true", help="add each tensor's range, mean and count of NaN"),
    option("--count", type=int, default=16, help="how many images to write (default: 16)"),
    SET,
)
def inspect(arguments: argparse.Namespace) -> Outcome:
    if arguments.save and not arguments.tensor:
        raise InputError("--save needs --tensor NAME.")
    if arguments.tensor:
        return _tensor(arguments)
    if arguments.diff:
        return Outcome(found := api.diff(arguments.path, arguments.diff, pattern=arguments.filter), _difference(found))
    options = {name: getattr(arguments, name) for name in ("stats", "pictures", "count")}
    result = api.inspect(arguments.path, pattern=arguments.filter, settings=overrides(arguments), **options)
    return Outcome(result, _records(result) if "records" in result else _listing(result))


def _tensor(arguments: argparse.Namespace) -> Outcome:
    import numpy as np

    from tfmill.api.inspection import tensors

    values = api.read_tensor(arguments.path, arguments.tensor)
    dtype = "string" if values.dtype.kind in "OS" else values.dtype.name
    about = tensors.Tensor(name=arguments.tensor, dtype=dtype, shape=list(values.shape)) | tensors.statistics(values)
    title = f"{arguments.tensor}  {dtype}  {about['shape']}  {_figures(about)}"
    if arguments.save:
        file = files.path(arguments.save)
        stream = io.BytesIO()
        np.save(stream, values.astype(bytes) if dtype == "string" else tensors.widened(values), allow_pickle=False)
        Outputs("--save").write(file, stream.getvalue())
        return Outcome({**about, "saved": str(file)}, [title, f"Wrote {file}"])
    if arguments.json:
        return Outcome({**about, "values": tensors.plain(values)}, [])
    shown = np.array2string(tensors.widened(values), 120, threshold=sys.maxsize, floatmode="unique")
    return Outcome(None, [title, *shown.split("\n")])


def _figures(tensor: Mapping[str, object]) -> str:
    figures = [f"{key} {tensor[key]:.4g}" for key in ("min", "max", "mean", "std") if tensor.get(key) is not None]
    odd = [f"<-- {tensor[key]:,} {name}" for key, name in (("nan", "NaN"), ("inf", "infinite")) if tensor.get(key)]
    return "  ".join(figures + odd)


def _listing(result: tensors.Listing) -> list[str]:
    rows = [[t["name"], t.get("variable", ""), t["dtype"], t["shape"], _figures(t)] for t in result["tensors"]]
    totals = f"{counted(result['total_tensors'], 'tensors')}, {counted(result['total_values'], 'values')}"
    lines = [result["format"], *table(rows), totals]
    for name, signature in result.get("signatures", {}).items():
        sides = (", ".join(f"{key} {t['dtype']}{t['shape']}" for key, t in side.items()) for side in signature.values())
        lines.append(f"signature {name}: {' -> '.join(sides)}")
    return lines


def _records(result: examples.Listing) -> list[str]:
    rows = [["records", name, f"{count:,}"] for name, count in result["counts"].items()]
    rows += [["feature", f"{one['name']} ({one['type']})", f"{one['records']:,}"] for one in result["features"]]
    rows += [["class", name, f"{n:,}  {n / result['records']:.1%}"] for name, n in result["classes"].items()]
    rows += [["wrote", file, ""] for file in result.get("pictures", [])]
    title = f"TFRecords: {counted(result['records'], 'records')} in {counted(result['files'], 'files')}"
    return [title, *table(rows)]


def _difference(result: tensors.Difference) -> list[str]:
    kinds, values = "{first} -> {second}", "{values_changed:,} changed, by up to {max_difference}"
    rows = [["changed", one["name"], (kinds if "first" in one else values).format(**one)] for one in result["changed"]]
    rows += [["only in first", name, ""] for name in result["only_in_first"]]
    rows += [["only in second", name, ""] for name in result["only_in_second"]]
    return [*table(rows), f"{counted(result['equal'], 'tensors are')} equal"]
