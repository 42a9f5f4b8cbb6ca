"""Work that comes in numbered parts, as one chain of maps, which every Beam runner computes rightly."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam

from tfmill.base import InputError, TfmillError, events
from tfmill.config.settings import Beam
from tfmill.io import files
from tfmill.io.beam import beam_runner


def run(work: Callable[[int], None], sizes: Sequence[int], scratch: Path, settings: Beam, label: str) -> None:
    """`work` must pickle, and may be given a part twice. The workers must reach `scratch`."""
    marks = scratch / "done"

    def done() -> int:
        return sum(sizes[int(mark.stem)] for mark in files.listed(marks).glob("[0-9]*.json"))

    with watching(label, sum(sizes), done, scratch), beam_runner.running(settings) as pipeline:
        _ = pipeline | beam_runner.spread(range(len(sizes))) | "Work" >> beam.Map(_Marking(work, str(marks)).__call__)
    for part in range(len(sizes)):
        if not (mark := marks / f"{part}.json").exists():
            raise TfmillError(f"Beam lost work: it reported success, and part {part} was never done.")
        if failure := files.read_json(mark):
            raise (InputError if failure["status"] == InputError.exit_status else TfmillError)(*failure["lines"])


@contextlib.contextmanager
def watching(label: str, total: int, done: Callable[[], int], scratch: Path) -> Iterator[None]:
    """Shows the progress of workers, wherever they run. `done` looks at what they have left in `scratch`."""
    is_over = threading.Event()

    def follow(advance: Callable[[int], object], shown: int = 0) -> None:
        while not is_over.wait(5 if files.is_remote(scratch) else 0.2):
            advance(-shown + (shown := done()))

    with events.listener().progress(label, total) as advance, ThreadPoolExecutor(1) as pool:
        pool.submit(follow, advance)
        try:
            yield
        finally:
            is_over.set()


@dataclass(frozen=True)
class _Marking:
    """An error that is meant for users comes back in the mark, as a runner would bury it in a trace and try again."""

    work: Callable[[int], None]
    marks: str

    def __call__(self, part: int) -> None:
        failure = None
        try:
            self.work(part)
        except TfmillError as error:
            failure = {"status": error.exit_status, "lines": list(map(str, error.args))}
        files.write_json(files.path(self.marks) / f"{part}.json", failure)
