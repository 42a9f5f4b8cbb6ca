"""What several of the readers' tests share."""

from pathlib import Path

import numpy as np

from tfmill.config.settings import Data
from tfmill.data.records.convert import Conversion


def surveyed(serving=None, may_start_over=False, **settings):
    """Reads the folder `data` as a conversion would, without writing records."""
    return Conversion(Data("data", **settings), serving=serving, may_start_over=may_start_over).make_plan(
        Path("scratch")
    )


def blob(seed, side=48):
    """Returns a boolean mask with one disc in a random place."""
    centre = np.random.default_rng(seed).integers(12, side - 12, 2)
    offsets = np.indices((side, side)) - centre[:, None, None]
    return np.hypot(*offsets) < 9
