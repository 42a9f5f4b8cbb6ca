from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests import making
from tests.making import encoded, photo, put
from tfmill import tasks
from tfmill.data.quality.duplicates.fingerprints import Fingerprints
from tfmill.store.records import Records


def opened(data, **settings):
    making.converted(data, f"{data}-records", **settings)
    records = Records.open(Path(f"{data}-records"))
    return records.everything, tasks.restore(records.description).spec


def known(fingerprints, examples, spec):
    return {Path(source).stem for source in examples.column("source")[fingerprints.recognizes(examples, spec)]}


@pytest.mark.parametrize(("format", "side"), [("JPEG", 64), ("WEBP", 64), ("GIF", 64), ("PNG", 40), ("JPEG", 200)])
def test_an_image_is_known_in_another_format_or_size_and_no_other_is(format, side):
    for seed in range(40):
        put(f"old/{seed % 2}/{seed}.png", photo(seed, 64))
        again = Image.fromarray(photo(seed + 20, 64)).resize((side, side))
        put(f"new/{seed % 2}/{seed + 20}.{format}", encoded(again, format))
    Fingerprints.of(*opened("old")).write(Path("seen.npy"))
    assert known(Fingerprints.read(Path("seen.npy")), *opened("new", image_size=64)) == set(map(str, range(20, 40)))


def test_a_clip_is_known_after_lossy_compression():
    for seed in range(40):
        clip = making.spoken("".join(np.random.default_rng(seed).choice(list("a<z "), 8)), seed=seed)
        put(f"old/{seed}.wav", making.sound(clip))
        put(f"new/{seed}.ogg", making.sound(clip, 8000, "VORBIS", "OGG"))
    put("old/train.csv", "path,transcript\n" + "".join(f"{seed}.wav,a z{seed}\n" for seed in range(30)))
    put("new/train.csv", "path,transcript\n" + "".join(f"{seed}.ogg,a z{seed}\n" for seed in range(40)))
    assert known(Fingerprints.of(*opened("old")), *opened("new")) == set(map(str, range(30)))


def test_look_alikes_under_a_fixed_camera_are_not_taken_for_known():
    for seed in range(60):
        put(
            f"{'old' if seed < 40 else 'new'}/{seed % 2}/{seed}.png",
            photo(0) // 2 + making.noise(seed, (32, 32, 3)) // 32,
        )
    assert known(Fingerprints.of(*opened("old")), *opened("new")) == set()


def test_digests_without_perceptual_hashes_still_recognize_exact_duplicates():
    making.photos(making.numbered("a/{}.png") + making.numbered("b/x{}.png"))
    examples, spec = opened("data")
    np.save("seen.npy", examples.column("digest")[:5])
    assert Fingerprints.read(Path("seen.npy")).recognizes(examples, spec).tolist() == [True] * 5 + [False] * 19
