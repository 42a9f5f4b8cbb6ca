"""The name and content hash of each example that a version was made from. They outlast the records.

They stay in the work folder, as a model that leaves it should not carry the names of files.
"""

import pyarrow as pa

from tfmill.base import InputError
from tfmill.io import files
from tfmill.store import records
from tfmill.store.results import Converted
from tfmill.store.reuse import Output
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir

FORMAT = 1


def keep(workdir: Workdir, examples: Output[Converted]) -> None:
    table = records.read_table(examples.folder / Converted.INDEX).select(["source", "digest"])
    table = table.replace_schema_metadata({"format": str(FORMAT)})
    with files.replacing(workdir.sources / f"{examples.key}.arrow") as partial:
        records.write_table(partial, table, compression="zstd")


def of(workdir: Workdir, version: Version) -> pa.Table | None:
    """The first release kept none."""
    if not (file := workdir.sources / f"{version.card.data.key}.arrow").exists():
        return None
    if (found := int((table := records.read_table(file)).schema.metadata[b"format"])) > FORMAT:
        raise InputError(f"{file} has format {found}, and this tfmill reads up to {FORMAT}. Upgrade tfmill.")
    return table
