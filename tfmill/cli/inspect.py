"""`tfmill inspect`: what a checkpoint, a model or TFRecords hold."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tfmill import api
from tfmill.base import InputError, counted
from tfmill.cli.commands import SET, OneOf, Option, Outcome, command, overrides
from tfmill.cli.formatting import table
from tfmill.io import files
from tfmill.io.outputs import Outputs

if TYPE_CHECKING:
    from tfmill.api.inspection import examples, tensors


@command(
    "list the tensors of a checkpoint or a model, or describe TFRecords",
    Option("path", metavar="PATH", help="a checkpoint, a SavedModel, a Keras file, a work folder or TFRecords"),
    OneOf(
        Option("--tensor", metavar="NAME", help="print all values of this tensor"),
        Option("--diff", metavar="OTHER", help="list the tensors that differ in this other checkpoint or model"),
        Option("--pictures", metavar="DIR", help="write the first images of the TFRecords to this folder, as PNG"),
    ),
    Option("--save", metavar="FILE.npy", help="with --tensor: save the values as a NumPy file instead of printing"),
    Option("--filter", metavar="PATTERN", help="list only tensors whose name contains this; * and ? are wildcards"),
    Option(
        "--stats",
        action="store_true",
        help="add each tensor's minimum, maximum, mean and standard deviation, and count its NaN and infinite values",
    ),
    Option("--count", type=int, default=16, help="with --pictures: how many images to write (default: 16)"),
    SET,
)
def inspect(arguments: argparse.Namespace) -> Outcome:
    if arguments.save and not arguments.tensor:
        raise InputError("--save needs --tensor NAME.")
    if arguments.tensor:
        return _inspect_tensor(arguments)
    if arguments.diff:
        difference = api.diff(arguments.path, arguments.diff, pattern=arguments.filter)
        return Outcome(difference, _difference_lines(difference))
    listing = api.inspect(
        arguments.path,
        pattern=arguments.filter,
        stats=arguments.stats,
        pictures=arguments.pictures,
        count=arguments.count,
        settings=overrides(arguments),
    )
    return Outcome(listing, _record_lines(listing) if "records" in listing else _tensor_lines(listing))


def _inspect_tensor(arguments: argparse.Namespace) -> Outcome:
    import numpy as np

    from tfmill.api.inspection import tensors

    values = api.read_tensor(arguments.path, arguments.tensor)
    dtype = "string" if values.dtype.kind in "OS" else values.dtype.name
    summary = tensors.TensorSummary(name=arguments.tensor, dtype=dtype, shape=list(values.shape))
    summary |= tensors.statistics(values)
    title = f"{arguments.tensor}  {dtype}  {summary['shape']}  {_statistics_text(summary)}"
    if arguments.save:
        file = files.path(arguments.save)
        storable = values.astype(bytes) if dtype == "string" else tensors.to_native_dtype(values)
        stream = io.BytesIO()
        np.save(stream, storable, allow_pickle=False)
        Outputs("--save").write(file, stream.getvalue())
        return Outcome({**summary, "saved": str(file)}, [title, f"Wrote {file}"])
    # A tensor may be large, so only the form that will be printed is built.
    if arguments.json:
        return Outcome({**summary, "values": tensors.to_json_value(values)}, [])
    printed = np.array2string(
        tensors.to_native_dtype(values), max_line_width=120, threshold=sys.maxsize, floatmode="unique"
    )
    return Outcome(None, [title, *printed.split("\n")])


def _statistics_text(tensor: Mapping[str, object]) -> str:
    parts = [f"{key} {tensor[key]:.4g}" for key in ("min", "max", "mean", "std") if tensor.get(key) is not None]
    if tensor.get("nan"):
        parts.append(f"<-- {tensor['nan']:,} NaN")
    if tensor.get("inf"):
        parts.append(f"<-- {tensor['inf']:,} infinite")
    return "  ".join(parts)


def _tensor_lines(listing: tensors.Listing) -> list[str]:
    rows = [
        [tensor["name"], tensor.get("variable", ""), tensor["dtype"], tensor["shape"], _statistics_text(tensor)]
        for tensor in listing["tensors"]
    ]
    totals = f"{counted(listing['total_tensors'], 'tensors')}, {counted(listing['total_values'], 'values')}"
    lines = [listing["format"], *table(rows), totals]
    for name, signature in listing.get("signatures", {}).items():
        lines.append(f"signature {name}: {_specs_text(signature['inputs'])} -> {_specs_text(signature['outputs'])}")
    return lines


def _specs_text(specs: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {spec['dtype']}{spec['shape']}" for name, spec in specs.items())


def _record_lines(listing: examples.Listing) -> list[str]:
    rows = [["records", name, f"{count:,}"] for name, count in listing["counts"].items()]
    for feature in listing["features"]:
        rows.append(["feature", f"{feature['name']} ({feature['type']})", f"{feature['records']:,}"])
    for name, count in listing["classes"].items():
        rows.append(["class", name, f"{count:,}  {count / listing['records']:.1%}"])
    rows += [["wrote", file, ""] for file in listing.get("pictures", [])]
    title = f"TFRecords: {counted(listing['records'], 'records')} in {counted(listing['files'], 'files')}"
    return [title, *table(rows)]


def _difference_lines(difference: tensors.Difference) -> list[str]:
    rows = [["changed", change["name"], _change_text(change)] for change in difference["changed"]]
    rows += [["only in first", name, ""] for name in difference["only_in_first"]]
    rows += [["only in second", name, ""] for name in difference["only_in_second"]]
    return [*table(rows), f"{counted(difference['equal'], 'tensors are')} equal"]


def _change_text(change: Mapping[str, object]) -> str:
    if "first" in change:  # the dtype or the shape differs
        return f"{change['first']} -> {change['second']}"
    return f"{change['values_changed']:,} changed, by up to {change['max_difference']}"
