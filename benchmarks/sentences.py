"""Writes 900 spoken sentences of about three seconds, with espeak-ng. Argument: the folder to fill."""

import random
import subprocess
import sys
from pathlib import Path

_PARTS = (
    ("the old farmer", "a quiet student", "my brother", "every driver", "the young doctor", "our neighbour"),
    ("carries", "paints", "finds", "sells", "washes", "forgets", "borrows"),
    ("seven green boxes", "a heavy ladder", "two wooden chairs", "the yellow bicycle", "some fresh apples"),
    ("in the morning", "near the river", "before lunch", "at the market", "on friday"),
)

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    dice, sentences = random.Random(0), set[str]()
    while len(sentences) < 900:  # all different, so that no held-out sentence was heard in training
        sentences.add(" ".join(map(dice.choice, _PARTS)))
    for number, sentence in enumerate(sorted(sentences)):
        voice = ["-v", f"en+{dice.choice(['m1', 'm3', 'f2', 'f4'])}", "-s", str(dice.randint(140, 190))]
        subprocess.run(["espeak-ng", *voice, "-w", folder / f"{number}.wav", sentence], check=True)
        (folder / f"{number}.txt").write_text(sentence)
