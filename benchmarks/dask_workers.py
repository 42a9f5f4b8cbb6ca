"""Times `tfmill convert` with the local runner, and on Dask with one worker and with two."""

import argparse
import statistics

import distributed

from benchmarks.measuring import print_header, print_row, run_tfmill

_ROUNDS = 3  # after a first one, in which the workers import tfmill


def time_conversions(title: str, data: str, out: str, *flags: str) -> None:
    """Prints the time of the first conversion, and the median of the later ones."""
    runs = [run_tfmill("convert", data, "--out", f"{out}/{number}", *flags) for number in range(1 + _ROUNDS)]
    median = statistics.median(run.seconds for run in runs[1:])
    print_row(title, f"{runs[0].seconds:.0f} s", f"{median:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder or a bucket's URL")
    parser.add_argument("out", help="a new folder or URL for the records")
    arguments = parser.parse_args()

    print_header("Runner", "First conversion", "Median of the next three")
    time_conversions("local", arguments.data, f"{arguments.out}/local")
    for workers in (1, 2):
        with distributed.LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None) as cluster:
            flags = ("--set=beam.runner=dask", f"--set=beam.options.dask_client_address={cluster.scheduler_address}")
            time_conversions(f"Dask, {workers}", arguments.data, f"{arguments.out}/{workers}", *flags)


if __name__ == "__main__":
    main()
