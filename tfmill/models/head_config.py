"""What a task tells the networks that end in a linear head."""

from typing import NamedTuple


class HeadConfig(NamedTuple):
    """How the head suits a target.

    Attributes:
        outputs: How many numbers it gives.
        is_exclusive: Whether they are the logits of a softmax, so that the prediction is one of them.
        learning_rate_factor: For the head, against a classifier's. A loss that curves more needs less.
        measures: Whether it needs the features' means beside their peaks, as those grow with a thing's size or number.
    """

    outputs: int
    is_exclusive: bool = False
    learning_rate_factor: float = 1.0
    measures: bool = False
