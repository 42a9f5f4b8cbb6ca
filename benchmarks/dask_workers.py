"""Times `tfmill convert` locally, and on Dask with one worker and with two. Arguments: the data, and a new folder."""

import statistics
import sys

import distributed

from benchmarks import measuring

_ROUNDS = 3  # after one in which the workers import tfmill


def convert(data: str, out: str, *settings: str) -> tuple[str, str]:
    """The first conversion's seconds, and the median of the later ones."""
    flags = [part for setting in settings for part in ("--set", setting)]
    first, *later = (
        measuring.tfmill("convert", data, "--out", f"{out}/{turn}", *flags).seconds for turn in range(1 + _ROUNDS)
    )
    return f"{first:.0f} s", f"{statistics.median(later):.0f} s"


if __name__ == "__main__":
    data, out = sys.argv[1:]
    measuring.row("local", *convert(data, f"{out}/local"))
    for count in (1, 2):
        with distributed.LocalCluster(n_workers=count, threads_per_worker=1, dashboard_address=None) as cluster:
            address = f"beam.options.dask_client_address={cluster.scheduler_address}"
            measuring.row(f"Dask, {count}", *convert(data, f"{out}/{count}", "beam.runner=dask", address))
