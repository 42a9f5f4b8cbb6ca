"""The baseline for ExampleGen: one thread and a TFRecordWriter. Arguments: DATA and OUT. Prints the loop's seconds."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image


def examples(data: Path, split: str) -> Iterator[tuple[bytes, int]]:
    for batch in sorted(data.glob("data_batch_*.bin" if split == "train" else "test_batch.bin")):
        for record in np.fromfile(batch, np.uint8).reshape(-1, 3073):
            yield record[1:].reshape(3, 32, 32).transpose(1, 2, 0).tobytes(), int(record[0])
    for label, folder in enumerate(sorted(data.glob(f"{split}/*"))):
        for file in folder.iterdir():
            yield np.asarray(Image.open(file).convert("RGB")).tobytes(), label


def write(data: Path, out: Path) -> None:
    for split in ("train", "test"):
        (out / split).mkdir(parents=True)
        with tf.io.TFRecordWriter(str(out / split / "data.tfrecord")) as writer:
            for image, label in examples(data, split):
                features = {
                    "image": tf.train.Feature(bytes_list=tf.train.BytesList(value=[image])),
                    "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
                }
                writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())


if __name__ == "__main__":
    started = time.monotonic()
    write(*map(Path, sys.argv[1:]))
    print(json.dumps({"seconds": time.monotonic() - started}))
