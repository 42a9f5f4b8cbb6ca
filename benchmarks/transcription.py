"""Times a pushed wav2vec2 model against transformers on PyTorch: on short files, and on one file that joins them."""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import soundfile
from rapidfuzz.distance import Levenshtein

from benchmarks import environments
from benchmarks.measuring import Measurement, print_header, print_row, run_python

_MODEL = "facebook/wav2vec2-base-960h"


def transcripts_in(folder: Path, minutes: float) -> dict[Path, str]:
    """The first clips in LibriSpeech's layout, up to so many minutes."""
    transcripts: dict[Path, str] = {}
    seconds = 0.0
    for listing in sorted(folder.rglob("*.trans.txt")):
        for name, _, text in (line.partition(" ") for line in listing.read_text().splitlines()):
            file = next(listing.parent.glob(f"{name}.*"))
            seconds += soundfile.info(file).duration
            if seconds > 60 * minutes:
                return transcripts
            transcripts[file] = text
    return transcripts


def join(files: Sequence[Path], joined: Path) -> None:
    with soundfile.SoundFile(joined, "w", 16_000, 1) as out:
        for file in files:
            out.write(soundfile.read(file)[0])


def transcribe(model: str, files: Sequence[str]) -> None:
    """What the peer's script does: one file at a time, with the words' times, after a second of warming up."""
    import tfmill

    with tfmill.load(model) as loaded:
        loaded.predict(soundfile.read(files[0], 16_000))
        started = time.perf_counter()
        texts = [loaded.predict(file)[0]["transcript"] for file in files]
    print(json.dumps({"seconds": time.perf_counter() - started, "texts": texts}))


def measure(title: str, model: str, files: Sequence[Path], references: Sequence[str]) -> None:
    def show(name: str, run: Measurement) -> None:
        pairs = zip(run.output["texts"], references, strict=True)
        errors = sum(Levenshtein.distance(heard.split(), said.split()) for heard, said in pairs)
        wer = errors / sum(len(said.split()) for said in references)
        times = (f"{run.output['seconds']:.1f} s", f"{run.seconds:.1f} s")
        print_row(title, name, f"{wer:.2%}", *times, f"{run.gigabytes:.1f} GB")

    show("tfmill", run_python("-m", "benchmarks.transcription", model, "--only", *files))
    python = environments.pytorch_python()
    for precision in ("float32", "bfloat16"):
        peer = run_python("-m", "benchmarks.pytorch.transcribe", _MODEL, precision, *files, python=python)
        show(f"transformers in {precision}", peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help=f"a work folder whose model is {_MODEL}")
    parser.add_argument("--clips", type=Path, help="a folder in LibriSpeech's layout")
    parser.add_argument("--minutes", type=float, default=10, help="of its clips")
    parser.add_argument("--only", nargs="+", metavar="FILE", help="only transcribe these, with tfmill")
    arguments = parser.parse_args()
    if arguments.only:
        transcribe(arguments.model, arguments.only)
        return

    transcripts = transcripts_in(arguments.clips, arguments.minutes)
    print_header("Files", "Program", "Word errors", "Transcribing", "With start and loading", "Memory")
    measure(f"{len(transcripts)} clips", arguments.model, list(transcripts), list(transcripts.values()))
    with tempfile.TemporaryDirectory() as scratch:
        join(list(transcripts), Path(scratch, "joined.flac"))
        measure("joined", arguments.model, [Path(scratch, "joined.flac")], [" ".join(transcripts.values())])


if __name__ == "__main__":
    main()
