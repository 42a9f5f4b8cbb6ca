"""Times `tfmill predict` against a plain TensorFlow script, each as a whole command."""

import argparse
import statistics
import tempfile

from benchmarks.measuring import Measurement, print_header, print_row, run_python

_ROUNDS = 3
_PLAIN_SCRIPT = """
import pathlib
import sys

import tensorflow as tf

predict = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
paths = sorted(str(file) for file in pathlib.Path(sys.argv[2]).rglob("*.*"))
files = tf.data.Dataset.from_tensor_slices(paths).map(tf.io.read_file, tf.data.AUTOTUNE)
for batch in files.batch(256).prefetch(2):
    print(predict(image_bytes=batch)["label"].numpy())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", help="a classifier's version folder")
    parser.add_argument("images", help="a folder of images")
    arguments = parser.parse_args()

    inputs = (arguments.version, arguments.images)
    with tempfile.TemporaryDirectory() as scratch:
        commands = {
            "tfmill predict --csv": ("-m", "tfmill", "predict", *inputs, "--csv", f"{scratch}/predictions.csv"),
            "plain TensorFlow": ("-c", _PLAIN_SCRIPT, *inputs),
        }
        runs_by_command: dict[str, list[Measurement]] = {title: [] for title in commands}
        for _ in range(_ROUNDS):
            for title, command in commands.items():
                runs_by_command[title].append(run_python(*command))

    print_header("Command", "Median time", "Peak memory")
    for title, runs in runs_by_command.items():
        median = statistics.median(run.seconds for run in runs)
        print_row(title, f"{median:.1f} s", f"{runs[-1].gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
