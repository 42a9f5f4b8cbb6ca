"""`tfmill predict` against plain TensorFlow, as whole commands. Arguments: a version, and a folder of images."""

import statistics
import sys
import tempfile

from benchmarks import measuring

PLAIN = """
import pathlib, sys, tensorflow as tf
answer = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
names = sorted(str(file) for file in pathlib.Path(sys.argv[2]).rglob("*.*"))
for batch in tf.data.Dataset.from_tensor_slices(names).map(tf.io.read_file, tf.data.AUTOTUNE).batch(256).prefetch(2):
    print(answer(image_bytes=batch)["label"].numpy())
"""

if __name__ == "__main__":
    version, pictures = sys.argv[1:]
    with tempfile.TemporaryDirectory() as home:
        commands = {
            "tfmill predict --csv": ("-m", "tfmill", "predict", version, pictures, "--csv", f"{home}/answers.csv"),
            "plain TensorFlow": ("-c", PLAIN, version, pictures),
        }
        rounds = [[measuring.measure(*command) for command in commands.values()] for _ in range(3)]
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        measuring.row(name, f"{statistics.median(run.seconds for run in runs):.1f} s", f"{runs[-1].gigabytes:.2f} GB")
