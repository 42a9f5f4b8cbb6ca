"""Transcribes files with transformers' pipeline on PyTorch, and prints the texts and the time without loading."""

import argparse
import contextlib
import json
import time

import soundfile
import torch
import transformers

_CHUNK_SECONDS = 30
_STRIDE_SECONDS = 2  # on each side of a chunk; the default of 5 would be slower


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("precision", choices=["float32", "bfloat16"])
    parser.add_argument("files", nargs="+", help="mono, at 16 kHz")
    arguments = parser.parse_args()
    recognizer = transformers.pipeline("automatic-speech-recognition", arguments.model, device="cpu")

    def transcribe(file: str, most_samples: int = -1) -> str:
        waveform, rate = soundfile.read(file, most_samples, dtype="float32")
        chunks = {"chunk_length_s": _CHUNK_SECONDS, "stride_length_s": _STRIDE_SECONDS}
        options = chunks if len(waveform) > _CHUNK_SECONDS * rate else {}
        return str(recognizer(waveform, return_timestamps="word", **options)["text"])

    is_lowered = arguments.precision == "bfloat16"
    with torch.autocast("cpu", torch.bfloat16) if is_lowered else contextlib.nullcontext():
        transcribe(arguments.files[0], 16_000)
        started = time.perf_counter()
        texts = list(map(transcribe, arguments.files))
    print(json.dumps({"seconds": time.perf_counter() - started, "texts": texts}))


if __name__ == "__main__":
    main()
