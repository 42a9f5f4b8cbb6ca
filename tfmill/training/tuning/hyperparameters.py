"""The file of a HyperParameters artifact: the JSON of KerasTuner's `HyperParameters.get_config()`."""

from collections.abc import Mapping
from pathlib import Path

from tfmill.base import InputError
from tfmill.config.search_space import Scalar
from tfmill.io import files


def write(values: Mapping[str, Scalar], file: Path) -> None:
    """Writes the values as KerasTuner's `Fixed` hyperparameters."""
    space = [
        {"class_name": "Fixed", "config": {"name": name, "conditions": [], "value": value}}
        for name, value in values.items()
    ]
    files.write_json(file, {"space": space, "values": values})


def read(file: Path) -> dict[str, Scalar]:
    """Returns the values in a file that tfmill or KerasTuner wrote.

    Raises:
        InputError: The file holds something else.
    """
    try:
        values = dict(files.read_json(file)["values"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} does not hold KerasTuner's hyperparameters, as JSON with `values`.") from error
    return {name: value for name, value in values.items() if not name.startswith("tuner/")}  # Hyperband's own notes
