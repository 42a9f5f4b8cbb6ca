"""Runs work that comes in numbered parts, as one chain of maps, which every Beam runner computes correctly."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam

from tfmill.base import InputError, TfmillError, events
from tfmill.io import files
from tfmill.io.beam import beam_runner
from tfmill.io.beam.settings import BeamSettings


def run(work: Callable[[int], None], sizes: Sequence[int], scratch: Path, settings: BeamSettings, label: str) -> None:
    """Calls `work` for each part on Beam's workers, shows the progress, and checks that no part was lost.

    Args:
        work: Does the part with the given number. It must pickle, and may be given a part twice.
        sizes: The amount of work in each part, for the progress bar.
        scratch: A folder that the workers can reach, where each finished part leaves a marker file.
        settings: The runner and its options.
        label: The progress bar's label.

    Raises:
        TfmillError: If `work` raised one, or Beam lost a part.
    """
    markers = scratch / "done"

    def amount_done() -> int:
        return sum(sizes[int(marker.stem)] for marker in files.with_listing(markers).glob("[0-9]*.json"))

    worker = _PartWorker(work, str(markers))
    with polling_progress(label, sum(sizes), amount_done, scratch), beam_runner.running(settings) as pipeline:
        _ = pipeline | beam_runner.spread(range(len(sizes))) | "Work" >> beam.Map(worker.run)
    for part in range(len(sizes)):
        marker = markers / f"{part}.json"
        if not marker.exists():
            raise TfmillError(f"Beam lost work: it reported success, and part {part} was never done.")
        if failure := files.read_json(marker):
            error_class = InputError if failure["status"] == InputError.exit_status else TfmillError
            raise error_class(*failure["lines"])


@contextlib.contextmanager
def polling_progress(label: str, total: int, done: Callable[[], int], scratch: Path) -> Iterator[None]:
    """Shows the progress of workers, wherever they run. `done` counts what they have left in `scratch`."""
    is_over = threading.Event()
    poll_seconds = 5 if files.is_remote(scratch) else 0.2

    def poll(advance: Callable[[int], object]) -> None:
        shown = 0
        while not is_over.wait(poll_seconds):
            amount = done()
            advance(amount - shown)
            shown = amount

    with events.listener().progress(label, total) as advance, ThreadPoolExecutor(1) as pool:
        pool.submit(poll, advance)
        try:
            yield
        finally:
            is_over.set()


@dataclass(frozen=True)
class _PartWorker:
    """Does one part and writes its marker.

    An error that is meant for users goes into the marker, since a runner would bury it in a traceback and try again.
    """

    work: Callable[[int], None]
    markers: str

    def run(self, part: int) -> None:
        failure = None
        try:
            self.work(part)
        except TfmillError as error:
            failure = {"status": error.exit_status, "lines": list(map(str, error.args))}
        files.write_json(files.path(self.markers) / f"{part}.json", failure)
