"""The baseline for ExampleGen: converts CIFAR-10 with one thread and a TFRecordWriter, and prints the time."""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from benchmarks.cifar_files import RECORD_BYTES, TEST_FILE, TRAIN_FILES


def read_examples(data: Path, split: str) -> Iterator[tuple[bytes, int]]:
    """Yields each image's raw pixels and label, from binary files or from class folders."""
    for file in sorted(data.glob(TRAIN_FILES if split == "train" else TEST_FILE)):
        for record in np.fromfile(file, np.uint8).reshape(-1, RECORD_BYTES):
            pixels = record[1:].reshape(3, 32, 32).transpose(1, 2, 0)
            yield pixels.tobytes(), int(record[0])
    for label, folder in enumerate(sorted(data.glob(f"{split}/*"))):
        for file in folder.iterdir():
            yield np.asarray(Image.open(file).convert("RGB")).tobytes(), label


def write_records(data: Path, out: Path) -> None:
    """Writes one TFRecord file for each split."""
    for split in ("train", "test"):
        (out / split).mkdir(parents=True)
        with tf.io.TFRecordWriter(str(out / split / "data.tfrecord")) as writer:
            for image, label in read_examples(data, split):
                features = {
                    "image": tf.train.Feature(bytes_list=tf.train.BytesList(value=[image])),
                    "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
                }
                example = tf.train.Example(features=tf.train.Features(feature=features))
                writer.write(example.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="CIFAR-10, as binary files or as SPLIT/CLASS/IMAGE")
    parser.add_argument("out", type=Path, help="a new folder")
    arguments = parser.parse_args()
    started = time.monotonic()
    write_records(arguments.data, arguments.out)
    print(json.dumps({"seconds": time.monotonic() - started}))


if __name__ == "__main__":
    main()
