"""Prints the hyperparameters that `standard` uses on CIFAR-10, for the PyTorch baseline.

It is a command of its own because it loads TensorFlow, which would add to the peak memory of later runs.
"""

import json

from tfmill.models.convnet import HARD_EXAMPLE_PRESETS
from tfmill.tasks.classification.losses import LIGHT_SMOOTHING


def main() -> None:
    preset = HARD_EXAMPLE_PRESETS["standard"]
    hyperparameters = {
        "widths": preset.widths,
        "epochs": preset.epochs,
        "batch_size": preset.batch_size,
        "learning_rate": preset.learning_rate,
        "low_resolution_fraction": preset.low_resolution_fraction,
        "hard_examples_from_epoch": preset.hard_examples_from,
        "label_smoothing": LIGHT_SMOOTHING,
    }
    print(json.dumps(hyperparameters))


if __name__ == "__main__":
    main()
