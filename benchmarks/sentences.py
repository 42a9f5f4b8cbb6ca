"""Writes a speech data set of 900 sentences of about three seconds each, spoken by espeak-ng."""

import argparse
import random
import subprocess
from pathlib import Path

_COUNT = 900
_VOICES = ("m1", "m3", "f2", "f4")
_PHRASES = (
    ("the old farmer", "a quiet student", "my brother", "every driver", "the young doctor", "our neighbour"),
    ("carries", "paints", "finds", "sells", "washes", "forgets", "borrows"),
    ("seven green boxes", "a heavy ladder", "two wooden chairs", "the yellow bicycle", "some fresh apples"),
    ("in the morning", "near the river", "before lunch", "at the market", "on friday"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    out = parser.parse_args().out
    out.mkdir()

    generator = random.Random(0)
    sentences: set[str] = set()  # all different, so that no held-out sentence is heard in training
    while len(sentences) < _COUNT:
        sentences.add(" ".join(generator.choice(choices) for choices in _PHRASES))
    for number, sentence in enumerate(sorted(sentences)):
        voice = f"en+{generator.choice(_VOICES)}"
        words_per_minute = str(generator.randint(140, 190))
        clip = out / f"{number}.wav"
        subprocess.run(["espeak-ng", "-v", voice, "-s", words_per_minute, "-w", clip, sentence], check=True)
        clip.with_suffix(".txt").write_text(sentence)


if __name__ == "__main__":
    main()
