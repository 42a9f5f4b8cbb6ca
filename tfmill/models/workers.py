"""Who shares the work of extracting features."""

import dataclasses

from tfmill.config.settings import Beam
from tfmill.store.records import Examples


@dataclasses.dataclass(frozen=True)
class Workers:
    """By default, this process works alone.

    Attributes:
        beam: The recipe's section `beam`. A runner other than the local one does the work.
        records: All of the data set, with its shards as Beam's workers find them, and not this machine's copies.
        rank: In multi-worker training, this worker's number.
        count: How many such workers there are. They all want the same features.
    """

    beam: Beam = dataclasses.field(default_factory=Beam)
    records: Examples | None = None
    rank: int = 0
    count: int = 1
