"""The name and content hash of each example that a version was made from. They outlast the records.

They stay in the work folder, as a model that leaves it should not carry the names of files.
"""

from pathlib import Path

import pyarrow as pa

from tfmill.io import files
from tfmill.store import records
from tfmill.store.results import Converted
from tfmill.store.reuse import Output
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir

FORMAT = 1


def keep(workdir: Workdir, examples: Output[Converted]) -> None:
    """Stores the `source` and `digest` columns of the records' index."""
    table = records.read_table(examples.folder / Converted.INDEX).select(["source", "digest"])
    table = table.replace_schema_metadata({"format": str(FORMAT)})
    with files.atomic_write(_file(workdir, examples.key)) as partial:
        records.write_table(partial, table, compression="zstd")


def of(workdir: Workdir, version: Version) -> pa.Table | None:
    """Returns those columns for a version's data, if the work folder has them.

    Raises:
        InputError: If they have a newer format.
    """
    file = _file(workdir, version.card.data.key)
    if not file.exists():
        return None
    table = records.read_table(file)
    files.check_format(file, int(table.schema.metadata[b"format"]), FORMAT)
    return table


def _file(workdir: Workdir, data_key: str) -> Path:
    return workdir.sources / f"{data_key}.arrow"
